#include "core/text/pattern.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <new>
#include <string>

#include "core/text/utf8.h"
#include "core/util/error.h"

namespace tf::core {
namespace {

// A sound pattern takes a few steps a byte, so the limit on one match grows with the text and stops only a runaway.
constexpr uint64_t kBaseMatchSteps = 10'000'000;
constexpr uint64_t kMatchStepsPerByte = 64;

std::string describe(int error) {
  std::array<PCRE2_UCHAR, 256> message{};
  pcre2_get_error_message(error, message.data(), message.size());
  return reinterpret_cast<const char*>(message.data());
}

std::shared_ptr<pcre2_code> compile(std::string_view source, uint32_t options, int& error) {
  PCRE2_SIZE offset = 0;
  return {pcre2_compile(reinterpret_cast<PCRE2_SPTR>(source.data()), source.size(), PCRE2_UTF | options, &error,
                        &offset, nullptr),
          pcre2_code_free};
}

[[noreturn]] void refuse(std::string_view construct) {
  throw InputError("'" + std::string(construct) + "' in a split pattern is not supported");
}

bool is_script(std::string_view name) {
  int error = 0;
  return compile("\\p{sc:" + std::string(name) + "}", 0, error) != nullptr;
}

// Moves the escape that starts `rest` to `out`.
void translate_escape(std::string_view& rest, std::string& out) {
  const std::string_view escape = rest.substr(0, 2);
  rest.remove_prefix(escape.size());
  const std::string_view braces = rest.starts_with('{') ? rest.substr(0, rest.find('}') + 1) : "";
  if (escape == "\\s" || escape == "\\S") {
    out += escape == "\\s" ? "\\p{White_Space}" : "\\P{White_Space}";  // PCRE2's own \s also takes U+180E
  } else if (escape == "\\v") {
    out += "\\x{0B}";  // to PCRE2, any vertical space
  } else if (escape == "\\u") {
    out.append("\\x{").append(rest.substr(0, 4)).append("}");
    rest.remove_prefix(std::min<size_t>(4, rest.size()));
  } else if ((escape == "\\p" || escape == "\\P" || escape == "\\x") && !braces.empty()) {
    // To PCRE2 a bare script name also covers the punctuation that the script shares with others.
    const bool script = escape != "\\x" && is_script(braces.substr(1, braces.size() - 2));
    out.append(escape).append(script ? "{sc:" : "{").append(braces.substr(1));
    rest.remove_prefix(braces.size());
  } else if (escape.find_first_of("wWbBhHVQE") != std::string_view::npos) {
    refuse(escape);
  } else {
    out += escape;
  }
}

std::string translate(std::string_view rest) {
  std::string out;
  bool in_class = false;
  while (!rest.empty()) {
    if (rest[0] == '\\') {
      translate_escape(rest, out);
      continue;
    }
    if (in_class) {
      if (rest[0] == '[') refuse("[...[...]]");
      if (rest.starts_with("&&")) refuse("&&");
      in_class = rest[0] != ']';
    } else {
      for (const std::string_view construct : {"}+", "{,", "(?m", "[]", "[^]"}) {
        if (rest.starts_with(construct)) refuse(construct);
      }
      in_class = rest[0] == '[';
    }
    out += rest[0];
    rest.remove_prefix(1);
  }
  return out;
}

}  // namespace

Pattern::Pattern(std::string_view source, bool literal) {
  int error = 0;
  code_ = literal ? compile(source, PCRE2_LITERAL, error)
                  : compile("(*LF)" + translate(source), PCRE2_UCP | PCRE2_MULTILINE, error);
  if (!code_) throw InputError("the split pattern does not compile: " + describe(error));
  pcre2_jit_compile(code_.get(), PCRE2_JIT_COMPLETE);  // where this fails, the interpreter serves
}

void Pattern::for_each_match(std::string_view text, const std::function<void(size_t, size_t)>& visit) const {
  const std::unique_ptr<pcre2_match_data, decltype(&pcre2_match_data_free)> data(pcre2_match_data_create(1, nullptr),
                                                                                 pcre2_match_data_free);
  const std::unique_ptr<pcre2_match_context, decltype(&pcre2_match_context_free)> context(
      pcre2_match_context_create(nullptr), pcre2_match_context_free);
  if (!data || !context) throw std::bad_alloc();
  const uint64_t steps = std::min<uint64_t>(kBaseMatchSteps + kMatchStepsPerByte * text.size(), UINT32_MAX);
  pcre2_set_match_limit(context.get(), static_cast<uint32_t>(steps));

  // PCRE2 would otherwise validate the rest of the text again before every match.
  const auto match = [&](size_t from, uint32_t options) {
    return pcre2_match(code_.get(), reinterpret_cast<PCRE2_SPTR>(text.data()), text.size(), from,
                       PCRE2_NO_UTF_CHECK | options, data.get(), context.get());
  };
  for (size_t from = 0; from < text.size();) {
    int result = match(from, 0);
    if (result == PCRE2_ERROR_JIT_STACKLIMIT) result = match(from, PCRE2_NO_JIT);  // it backtracks on the heap
    if (result == PCRE2_ERROR_NOMATCH) return;
    if (result < 0) throw InputError("the tokenizer's split pattern gave up on this text: " + describe(result));
    const PCRE2_SIZE* bounds = pcre2_get_ovector_pointer(data.get());
    visit(bounds[0], bounds[1]);
    from = bounds[1];
    if (bounds[0] == from && from < text.size()) from += first_character(text.substr(from)).size;
  }
}

}  // namespace tf::core
