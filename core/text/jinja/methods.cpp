#include "core/text/jinja/methods.h"

#include <algorithm>

#include "core/text/jinja/access.h"
#include "core/text/jinja/error.h"
#include "core/text/jinja/formatting.h"
#include "core/text/jinja/function.h"
#include "core/text/jinja/strings.h"
#include "core/text/jinja/unicode.h"

namespace tf::jinja {
namespace {

constexpr size_t kAbsent = std::string_view::npos;

template <auto kFunction>
Value of_text(const Value& self, const Arguments& arguments) {
  arguments.expect_none();
  return kFunction(self.text());
}

template <bool (*kPredicate)(char32_t)>
bool all_chars(const Text& text) {
  for (size_t at = 0; at < text.size(); at = next_char(text.view(), at)) {
    if (!kPredicate(char_at(text.view(), at))) return false;
  }
  return !text.empty();
}

template <Side kSide>
Value string_strip(const Value& self, const Arguments& arguments) {
  return strip(self.text(), arguments.only({"chars", None{}}), kSide);
}

template <Side kFrom>
Value string_split(const Value& self, const Arguments& arguments) {
  const auto [separator, limit] = arguments.bind({{"sep", None{}}, {"maxsplit", -1}});
  return split(self.text(), separator, limit.index(), kFrom);
}

Value string_splitlines(const Value& self, const Arguments& arguments) {
  return split_lines(self.text(), arguments.only({"keepends", false}).truthy());
}

template <Side kFrom>
Value string_partition(const Value& self, const Arguments& arguments) {
  const Text& text = self.text();
  const Text separator = arguments.only("sep").text();
  const List parts = split(text, separator, 1, kFrom);
  if (parts.size() == 1) {
    return List({kFrom == Side::kLeft ? text : Text(), Text(), kFrom == Side::kLeft ? Text() : text},
                List::Kind::kTuple);
  }
  const size_t at = parts[0].text().size();
  return List({parts[0], text.substr(at, at + separator.size()), parts[1]}, List::Kind::kTuple);
}

// The arguments of the methods that look for something in self[start:end].
struct Search {
  Search(const Value& self, const Arguments& arguments) {
    const auto [what, start, end] = arguments.bind({{"sub"}, {"start", None{}}, {"end", None{}}});
    needle = what;
    window = arguments.positional.size() == 1 ? self.text() : get_slice(self, start, end, None{}).text();
    if (!start.is<None>()) skipped = length(get_slice(self, None{}, start, None{}));
  }

  Value needle;
  Text window;
  size_t skipped = 0;  // characters before the window
};

template <Side kSide>
bool has_affix(const Text& text, const Text& affix) {
  return kSide == Side::kLeft ? text.view().starts_with(affix.view()) : text.view().ends_with(affix.view());
}

template <Side kSide>
Value string_has_affix(const Value& self, const Arguments& arguments) {
  const Search search(self, arguments);
  const auto matches = [&](const Value& affix) { return has_affix<kSide>(search.window, affix.text()); };
  const auto* choices = search.needle.get_if<List>();
  if (choices == nullptr || choices->kind() != List::Kind::kTuple) return matches(search.needle);
  return std::any_of(choices->begin(), choices->end(), matches);
}

template <Side kSide>
Value string_remove_affix(const Value& self, const Arguments& arguments) {
  const Text& text = self.text();
  const Text affix = arguments.only("affix").text();
  if (!has_affix<kSide>(text, affix)) return self;
  return kSide == Side::kLeft ? text.substr(affix.size()) : text.substr(0, text.size() - affix.size());
}

template <Side kFrom, bool kMustExist>
Value string_find(const Value& self, const Arguments& arguments) {
  const Search search(self, arguments);
  const std::string_view window = search.window.view();
  const std::string_view needle = search.needle.text().view();
  const size_t at = kFrom == Side::kLeft ? find_first(window, needle) : find_last(window, needle);
  if (at != kAbsent) return search.skipped + count_chars(window.substr(0, at));
  if (kMustExist) throw Error("substring not found");
  return -1;
}

Value string_count(const Value& self, const Arguments& arguments) {
  const Search search(self, arguments);
  if (search.needle.text().empty()) return length(search.window) + 1;
  return split(search.window, search.needle, -1).size() - 1;
}

Value string_replace(const Value& self, const Arguments& arguments) {
  const auto [old, replacement, count] = arguments.bind({{"old"}, {"new"}, {"count", -1}});
  const bool markup = self.text().is_markup();
  const Text inserted = markup ? escape_html(replacement.text()) : replacement.text();
  return replace(self.text(), old.text(), inserted, count.index()).as_markup(markup);
}

Value string_join(const Value& self, const Arguments& arguments) {
  return join(self.text(), iterate(arguments.only("iterable")));
}

template <Side kSide>
Value string_pad(const Value& self, const Arguments& arguments) {
  const auto [width, fill] = arguments.bind({{"width"}, {"fillchar", " "}});
  return pad(self.text(), width.index(), kSide, fill.text());
}

Value string_zfill(const Value& self, const Arguments& arguments) {
  const Text& text = self.text();
  const int sign = text.view().starts_with('-') || text.view().starts_with('+') ? 1 : 0;
  const int64_t width = arguments.only("width").index();
  return text.substr(0, sign).append(pad(text.substr(sign), width - sign, Side::kLeft, Text("0")));
}

Value string_format(const Value& self, const Arguments& arguments) { return format_braces(self.text(), arguments); }

constexpr NamedBuiltin kStringMethods[] = {
    {"capitalize", of_text<capitalize>},
    {"center", string_pad<Side::kBoth>},
    {"count", string_count},
    {"endswith", string_has_affix<Side::kRight>},
    {"find", string_find<Side::kLeft, false>},
    {"format", string_format},
    {"index", string_find<Side::kLeft, true>},
    {"isalnum", of_text<all_chars<is_alphanumeric>>},
    {"isalpha", of_text<all_chars<is_letter>>},
    {"isdecimal", of_text<all_chars<is_digit>>},
    {"isdigit", of_text<all_chars<is_digit>>},
    {"islower", of_text<is_all_lower>},
    {"isspace", of_text<all_chars<is_space>>},
    {"isupper", of_text<is_all_upper>},
    {"join", string_join},
    {"ljust", string_pad<Side::kRight>},
    {"lower", of_text<lower>},
    {"lstrip", string_strip<Side::kLeft>},
    {"partition", string_partition<Side::kLeft>},
    {"removeprefix", string_remove_affix<Side::kLeft>},
    {"removesuffix", string_remove_affix<Side::kRight>},
    {"replace", string_replace},
    {"rfind", string_find<Side::kRight, false>},
    {"rindex", string_find<Side::kRight, true>},
    {"rjust", string_pad<Side::kLeft>},
    {"rpartition", string_partition<Side::kRight>},
    {"rsplit", string_split<Side::kRight>},
    {"rstrip", string_strip<Side::kRight>},
    {"split", string_split<Side::kLeft>},
    {"splitlines", string_splitlines},
    {"startswith", string_has_affix<Side::kLeft>},
    {"strip", string_strip<Side::kBoth>},
    {"title", of_text<title>},
    {"upper", of_text<upper>},
    {"zfill", string_zfill},
};

Value copy(const Value& self) { return self; }

Value list_count(const Value& self, const Arguments& arguments) {
  const List items = iterate(self);
  return std::count(items.begin(), items.end(), arguments.only("value"));
}

Value list_index(const Value& self, const Arguments& arguments) {
  const List items = iterate(self);
  const Value* found = std::find(items.begin(), items.end(), arguments.only("value"));
  if (found == items.end()) throw Error("the value is not in the list");
  return found - items.begin();
}

constexpr NamedBuiltin kListMethods[] = {
    {"copy", without_arguments<copy>},
    {"count", list_count},
    {"index", list_index},
};

template <List (Dict::*kView)() const>
Value dict_view(const Value& self) {
  return (self.get_if<Dict>()->*kView)();
}

Value dict_get(const Value& self, const Arguments& arguments) {
  const auto [key, fallback] = arguments.bind({{"key"}, {"default", None{}}});
  key.require_hashable();
  const Value* found = self.get_if<Dict>()->find(key);
  return found != nullptr ? *found : fallback;
}

constexpr NamedBuiltin kDictMethods[] = {
    {"copy", without_arguments<copy>},
    {"get", dict_get},
    {"items", without_arguments<dict_view<&Dict::items>>},
    {"keys", without_arguments<dict_view<&Dict::keys>>},
    {"values", without_arguments<dict_view<&Dict::values>>},
};

constexpr std::string_view kLackingStringMethods[] = {"casefold",    "encode",       "expandtabs", "format_map",
                                                      "isascii",     "isidentifier", "isnumeric",  "istitle",
                                                      "isprintable", "maketrans",    "swapcase",   "translate"};
constexpr std::string_view kLackingDictMethods[] = {"fromkeys"};
constexpr std::string_view kListMutators[] = {"append", "clear",  "extend",  "insert",
                                              "pop",    "remove", "reverse", "sort"};
constexpr std::string_view kDictMutators[] = {"clear", "pop", "popitem", "setdefault", "update"};

struct MethodsOfType {
  std::span<const NamedBuiltin> present;
  std::span<const std::string_view> lacking;
  std::span<const std::string_view> mutators;  // which the sandbox hides
};

MethodsOfType methods_of(const Value& self) {
  if (self.is<Text>()) return {kStringMethods, kLackingStringMethods, {}};
  if (self.is<Dict>()) return {kDictMethods, kLackingDictMethods, kDictMutators};
  const auto* list = self.get_if<List>();
  if (list != nullptr && list->is_indexable()) return {kListMethods, {}, kListMutators};
  return {};
}

}  // namespace

std::optional<Value> find_method(const Value& self, const Text& name) {
  const MethodsOfType methods = methods_of(self);
  const auto is_among = [&](std::span<const std::string_view> names) {
    return std::find(names.begin(), names.end(), name.view()) != names.end();
  };
  if (const Builtin method = find_builtin(methods.present, name.view())) {
    return make_function([self, method](const Arguments& arguments) { return method(self, arguments); }, self.depth());
  }
  if (is_among(methods.lacking)) {
    return make_function(
        [name](const Arguments&) -> Value { throw Error(unsupported("the method '" + name.str() + "'")); });
  }
  if (is_among(methods.mutators)) return Undefined{name, self.is<Dict>() ? "immutable dict" : "immutable list"};
  return std::nullopt;
}

}  // namespace tf::jinja
