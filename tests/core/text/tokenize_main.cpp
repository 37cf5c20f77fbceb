// tf-tokenize TOKENIZER_JSON: lets the Python tests drive the tokenizer. It first writes a line about loading, then
// answers each line of JSON on its input with one line. Bytes travel as hex, since they need not be UTF-8.

#include <boost/algorithm/hex.hpp>
#include <boost/json.hpp>
#include <ctime>
#include <fstream>
#include <future>
#include <iostream>
#include <sstream>

#include "core/text/tokenizer.h"
#include "core/util/error.h"

namespace tf::core {
namespace {

namespace json = boost::json;

double cpu_seconds() { return static_cast<double>(std::clock()) / CLOCKS_PER_SEC; }

std::string unhex(const json::value& value) { return boost::algorithm::unhex(std::string(value.as_string())); }

json::value encode(const Tokenizer& tokenizer, const json::value& request) {
  MarkedText marked{unhex(request.at("text")), {}};
  Framing framing = request.at("framed").as_bool() ? Framing::kPostProcessor : Framing::kNone;
  if (request.as_object().contains("after_token")) framing = Framing::kAfterToken;
  const json::array* spans = request.at("spans").if_array();
  if (spans != nullptr) {
    for (const json::value& span : *spans) {
      marked.user_spans.push_back({span.at(0).to_number<size_t>(), span.at(1).to_number<size_t>()});
    }
  }
  const double start = cpu_seconds();
  const auto ids = spans != nullptr ? tokenizer.encode(marked, framing) : tokenizer.encode(marked.text, framing);
  const double seconds = cpu_seconds() - start;
  return {{"ids", json::array(ids.begin(), ids.end())}, {"cpu_seconds", seconds}};
}

json::value encode_in_threads(const Tokenizer& tokenizer, const json::value& request) {
  std::vector<std::future<json::value>> jobs;
  for (const json::value& job : request.at("jobs").as_array()) {
    jobs.push_back(std::async(std::launch::async, encode, std::cref(tokenizer), std::cref(job)));
  }
  json::array replies;
  for (auto& job : jobs) replies.push_back(job.get());
  return {{"replies", replies}};
}

json::value decode(const Tokenizer& tokenizer, const json::value& request) {
  const auto ids = json::value_to<std::vector<int32_t>>(request.at("ids"));
  const SpecialTokens special = request.at("skip").as_bool() ? SpecialTokens::kSkip : SpecialTokens::kKeep;
  StreamDecoder stream(tokenizer, special);
  json::array pieces;
  for (const int32_t id : ids) pieces.emplace_back(stream.push(id));
  pieces.emplace_back(stream.finish());
  return {{"text", tokenizer.decode(ids, special)}, {"pieces", pieces}};
}

json::value find(const Tokenizer& tokenizer, const json::value& request) {
  const std::optional<int32_t> id = tokenizer.find_token(unhex(request.at("bytes")));
  if (!id) return json::object();
  return {{"id", *id},
          {"bytes", boost::algorithm::hex_lower(std::string(tokenizer.token_bytes(*id)))},
          {"special", tokenizer.is_special(*id)},
          {"control", tokenizer.is_control(*id)}};
}

template <typename Answer>
void reply(Answer answer) {
  try {
    std::cout << answer() << '\n' << std::flush;
  } catch (const InputError& error) {
    std::cout << json::object{{"error", error.what()}} << '\n' << std::flush;
  }
}

void serve(const char* path) {
  std::ostringstream file;
  file << std::ifstream(path).rdbuf();
  std::optional<Tokenizer> tokenizer;
  reply([&] {
    tokenizer.emplace(file.view());
    return json::value{{"vocab_size", tokenizer->vocab_size()}, {"cpu_seconds", cpu_seconds()}};
  });
  for (std::string line; tokenizer && std::getline(std::cin, line);) {
    const json::value request = json::parse(line);
    const json::value& op = request.at("op");
    const auto answer = op == "encode" ? encode : op == "decode" ? decode : op == "find" ? find : encode_in_threads;
    reply([&] { return answer(*tokenizer, request); });
  }
}

}  // namespace
}  // namespace tf::core

int main(int argc, char** argv) try {
  if (argc != 2) throw std::invalid_argument("usage: tf-tokenize TOKENIZER_JSON");
  std::ios::sync_with_stdio(false);
  tf::core::serve(argv[1]);
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
