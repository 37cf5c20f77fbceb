#include "core/text/grammar/text_guide.h"

#include <utility>

#include "core/text/grammar/grammar_guide.h"

namespace tf::core::grammar {
namespace {

Text compile(const TextRule& rule) {
  Budget budget;
  Text text{std::make_shared<const Automaton>(rule, budget)};
  if (text.automaton->distance(0) == kUnlimited) throw InputError("no text matches it");
  return text;
}

// A place in the text that is a grammar's only shape. It reads bytes as a Position does.
class TextPosition {
 public:
  explicit TextPosition(const Grammar& grammar) : grammar_(&grammar) {}

  bool push(uint8_t byte) {
    using Result = CharacterReader::Result;
    if (reader_.is_between_characters() && byte < 0x80) return text().advance(reading_, byte);
    const Result result = reader_.push(byte);
    if (result != Result::kPending)
      return result == Result::kCharacter && text().advance(reading_, reader_.character());
    const auto [first, last] = reader_.candidates()[0];
    return first <= last && text().takes_any(reading_, first, last);
  }
  bool may_end() const { return reader_.is_between_characters() && text().is_complete(reading_); }

  std::span<const Reading> open_string() const { return {&reading_, reader_.is_between_characters() ? 1U : 0U}; }
  static bool keep_literals() { return false; }
  uint64_t key(uint32_t /*horizon*/) const { return mix_in(reading_.state, reader_.key()); }
  const Grammar& grammar() const { return *grammar_; }

 private:
  const Text& text() const { return std::get<Text>(grammar_->shapes.front()); }

  const Grammar* grammar_;
  Reading reading_;
  CharacterReader reader_;
};

}  // namespace

Text compile_regex(std::string_view regex) {
  TextRule rule;
  rule.whole_patterns.push_back(regex);
  return compile(rule);
}

Text compile_choices(std::span<const std::string> choices) {
  TextRule rule;
  rule.texts.assign(choices.begin(), choices.end());
  return compile(rule);
}

std::shared_ptr<const Guide> text_guide(Text text, std::shared_ptr<const Vocabulary> vocabulary,
                                        std::vector<int32_t> eos_tokens) {
  Grammar grammar;
  grammar.shapes.emplace_back(std::move(text));
  return GrammarGuide<TextPosition>::start(std::move(grammar), Masks(std::move(vocabulary), std::move(eos_tokens)));
}

}  // namespace tf::core::grammar
