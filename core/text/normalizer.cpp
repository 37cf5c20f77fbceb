#include "core/text/normalizer.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <vector>

#include "core/text/utf8.h"

namespace tf::core {
namespace {

using Codes = std::vector<utf8proc_int32_t>;

Codes decompose(std::string_view text, bool compatibility) {
  const auto options =
      static_cast<utf8proc_option_t>(UTF8PROC_STABLE | UTF8PROC_DECOMPOSE | (compatibility ? UTF8PROC_COMPAT : 0));
  Codes codes;
  codes.reserve(text.size());
  std::array<utf8proc_int32_t, 18> parts{};  // U+FDFA has the longest decomposition
  while (!text.empty()) {
    const Character character = first_character(text);
    const utf8proc_ssize_t count = utf8proc_decompose_char(static_cast<utf8proc_int32_t>(character.code), parts.data(),
                                                           parts.size(), options, nullptr);
    codes.insert(codes.end(), parts.begin(), parts.begin() + std::clamp(count, {0}, std::ssize(parts)));
    text.remove_prefix(character.size);
  }
  return codes;
}

// utf8proc's own ordering swaps neighbours, which is quadratic in a run of marks.
void order_marks(Codes& codes) {
  const auto combining_class = [](utf8proc_int32_t code) { return utf8proc_get_property(code)->combining_class; };
  const auto is_mark = [&](utf8proc_int32_t code) { return combining_class(code) != 0; };
  for (auto end = codes.begin(); end != codes.end();) {
    const auto begin = std::find_if(end, codes.end(), is_mark);
    end = std::find_if_not(begin, codes.end(), is_mark);
    if (end - begin > 1) std::ranges::stable_sort(begin, end, {}, combining_class);
  }
}

void append_composed(std::span<utf8proc_int32_t> codes, std::string& out) {
  // Some utf8proc releases let a Hangul syllable swallow this vowel. Nothing composes with it, so cut before it.
  constexpr utf8proc_int32_t kJungseongOYae = 0x11A7;
  while (!codes.empty()) {
    const auto size = std::find(codes.begin() + 1, codes.end(), kJungseongOYae) - codes.begin();
    const utf8proc_ssize_t count = utf8proc_normalize_utf32(
        codes.data(), size, static_cast<utf8proc_option_t>(UTF8PROC_STABLE | UTF8PROC_COMPOSE));
    for (const utf8proc_int32_t code : codes.first(count)) append_character(code, out);
    codes = codes.subspan(size);
  }
}

std::string in_form(std::string_view text, NormalForm form) {
  Codes codes = decompose(text, form.compatibility);
  order_marks(codes);
  std::string result;
  if (form.composed) {
    append_composed(codes, result);
  } else {
    for (const utf8proc_int32_t code : codes) append_character(code, result);
  }
  return result;
}

}  // namespace

std::string replace_all(std::string_view text, const Substitution& replacement) {
  std::string result;
  for (size_t at = text.find(replacement.from); at != std::string_view::npos; at = text.find(replacement.from)) {
    result.append(text.substr(0, at)).append(replacement.to);
    text.remove_prefix(at + replacement.from.size());
  }
  result.append(text);
  return result;
}

std::string normalize(std::string_view text, std::span<const NormalizerStep> steps, bool starts_stretch) {
  std::string result(text);
  for (const NormalizerStep& step : steps) {
    if (const auto* form = std::get_if<NormalForm>(&step)) {
      result = in_form(result, *form);
    } else if (const auto* replacement = std::get_if<Substitution>(&step)) {
      result = replace_all(result, *replacement);
    } else if (starts_stretch && !result.empty()) {
      result.insert(0, std::get<Prefix>(step).text);
    }
  }
  return result;
}

}  // namespace tf::core
