// tf-grammar TOKENS: lets the Python tests drive the schema compiler and its masks. TOKENS has one token a line, in
// hex; token 0 ends a reply. Each line of JSON on the input is answered with one line.

#include <boost/algorithm/hex.hpp>
#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>
#include <ctime>
#include <fstream>
#include <iostream>
#include <random>

#include "core/text/grammar/json_guide.h"
#include "core/text/grammar/position.h"
#include "core/text/grammar/schema.h"

namespace tf::core::grammar {
namespace {

namespace json = boost::json;

constexpr int32_t kEos = 0;

double cpu_seconds() { return static_cast<double>(std::clock()) / CLOCKS_PER_SEC; }
bool has(const TokenMask& mask, uint32_t token) { return (mask[token / 32] >> token % 32 & 1) != 0; }

class Walker {
 public:
  Walker(const Grammar& grammar, const std::shared_ptr<const Vocabulary>& vocabulary, const json::value& request)
      : grammar_(grammar),
        vocabulary_(*vocabulary),
        start_(json_guide(grammar, vocabulary, {kEos})),
        random_(request.at("seed").to_number<uint32_t>()),
        checks_masks_(request.at("check_masks").as_bool()) {}

  // A random reply in hex, which tends to close what it has opened; null if it is still open after so many tokens.
  json::value sample(uint32_t most_tokens) {
    std::shared_ptr<const Guide> guide = start_;
    Position position(grammar_);
    std::string text;
    for (uint32_t length = 0; length < most_tokens; ++length) {
      const std::shared_ptr<const TokenMask> mask = timed_mask(*guide);
      if (checks_masks_) check(*mask, position);
      const int32_t token = pick(*mask, random_() % 200 < 20 + length);
      if (token == kEos) return json::string(boost::algorithm::hex(text));
      text += vocabulary_.bytes(token);
      position.push(vocabulary_.bytes(token));
      guide = guide->after(token);
    }
    return nullptr;
  }

  bool allows(const json::array& tokens) {
    std::shared_ptr<const Guide> guide = start_;
    for (const json::value& token : tokens) {
      if (!has(*timed_mask(*guide), token.to_number<uint32_t>())) return false;
      guide = guide->after(token.to_number<int32_t>());
    }
    return has(*timed_mask(*guide), kEos);
  }

  json::array mask_seconds;

 private:
  std::shared_ptr<const TokenMask> timed_mask(const Guide& guide) {
    const double start = cpu_seconds();
    std::shared_ptr<const TokenMask> mask = guide.allowed();
    mask_seconds.emplace_back(cpu_seconds() - start);
    return mask;
  }

  // Against reading every token in full.
  void check(const TokenMask& mask, const Position& position) const {
    for (int32_t token = 0; token < static_cast<int32_t>(vocabulary_.size()); ++token) {
      const std::string_view bytes = vocabulary_.bytes(token);
      const bool may_come = token == kEos ? position.may_end() : !bytes.empty() && Position(position).push(bytes);
      if (has(mask, token) != may_come) throw std::logic_error("a mask is wrong for token " + std::to_string(token));
    }
  }

  int32_t pick(const TokenMask& mask, bool prefers_marks) {
    std::vector<int32_t> all;
    std::vector<int32_t> marks;
    for (int32_t token = 0; token < static_cast<int32_t>(vocabulary_.size()); ++token) {
      if (!has(mask, token)) continue;
      all.push_back(token);
      const std::string_view bytes = vocabulary_.bytes(token);
      if (bytes.empty() || (bytes.size() == 1 && bytes.find_first_of("\"]},@.") == 0)) marks.push_back(token);
    }
    const std::vector<int32_t>& tokens = prefers_marks && !marks.empty() ? marks : all;
    return tokens[random_() % tokens.size()];
  }

  const Grammar& grammar_;
  const Vocabulary& vocabulary_;
  std::shared_ptr<const Guide> start_;
  std::mt19937 random_;
  bool checks_masks_;
};

json::object answer(const std::shared_ptr<const Vocabulary>& vocabulary, const json::value& request) {
  json::object reply;
  const double start = cpu_seconds();
  try {
    const Grammar grammar = compile_schema(request.at("schema"));
    reply["compile_seconds"] = cpu_seconds() - start;
    Walker walker(grammar, vocabulary, request);
    json::array allowed;
    for (const json::value& tokens : request.at("replies").as_array())
      allowed.emplace_back(walker.allows(tokens.as_array()));
    json::array samples;
    while (samples.size() < request.at("samples").to_number<size_t>()) {
      samples.push_back(walker.sample(request.at("most_tokens").to_number<uint32_t>()));
    }
    reply["allowed"] = std::move(allowed);
    reply["samples"] = std::move(samples);
    reply["mask_seconds"] = std::move(walker.mask_seconds);
  } catch (const InputError& error) {
    reply["compile_seconds"] = cpu_seconds() - start;
    reply["refusal"] = error.what();
  } catch (const std::exception& error) {
    reply["failure"] = error.what();
  }
  return reply;
}

}  // namespace
}  // namespace tf::core::grammar

int main(int argc, char** argv) try {
  using namespace tf::core::grammar;
  if (argc != 2) throw std::invalid_argument("usage: tf-grammar TOKENS");
  std::vector<std::string> tokens;
  std::ifstream file(argv[1]);
  for (std::string line; std::getline(file, line);) tokens.push_back(boost::algorithm::unhex(line));
  const auto vocabulary = std::make_shared<const Vocabulary>(std::move(tokens));
  json::parse_options options;
  options.max_depth = 256;
  for (std::string line; std::getline(std::cin, line);) {
    std::cout << json::serialize(answer(vocabulary, json::parse(line, {}, options))) << '\n' << std::flush;
  }
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
