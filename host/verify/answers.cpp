#include <fmt/core.h>

#include <array>
#include <boost/json/serialize.hpp>
#include <cctype>
#include <string>

#include "core/text/tokenizer.h"
#include "host/verify/replies.h"
#include "host/verify/sections.h"

namespace tf::host::verification {
namespace {

constexpr uint32_t kAnswerTokens = 32;

struct Question {
  const char* text;
  const char* answer;  // a right reply contains it
};

constexpr std::array<Question, 5> kQuestions = {{
    {"What is 57 + 96?", "153"},
    {"Repeat after me: purple elephants dance", "purple elephants dance"},
    {"What is the capital of France?", "Paris"},
    {"Which planet is the largest in the solar system?", "Jupiter"},
    {"Which keyword defines a function in Python?", "def"},
}};

// Not as a part of a longer word or number.
bool contains_word(const std::string& text, const std::string& word) {
  const auto joins = [&](size_t at) { return at < text.size() && std::isalnum(static_cast<unsigned char>(text[at])); };
  for (size_t at = text.find(word); at != std::string::npos; at = text.find(word, at + 1)) {
    if ((at == 0 || !joins(at - 1)) && !joins(at + word.size())) return true;
  }
  return false;
}

}  // namespace

void check_answers(Report& report, core::LanguageEngine& engine) {
  const core::Tokenizer& tokenizer = engine.model().tokenizer();
  size_t right = 0;
  for (const Question& question : kQuestions) {
    core::Finish finish =
        run_alone(engine, plain_request(encode_question(engine.model(), question.text), kAnswerTokens));
    std::erase_if(finish.tokens, [&](int32_t token) { return token >= tokenizer.vocab_size(); });  // a padded head's
    const std::string reply = tokenizer.decode(finish.tokens, core::SpecialTokens::kSkip);
    const bool is_right = contains_word(reply, question.answer);
    if (is_right) ++right;
    report.note(is_right ? "right" : "wrong",
                fmt::format("{} -> {}", question.text, boost::json::serialize(boost::json::string_view(reply))));
  }
  report.note("score", fmt::format("{} of {}; a large trained model should know all", right, kQuestions.size()));
}

}  // namespace tf::host::verification
