#include "core/text/jinja/globals.h"

#include <algorithm>
#include <chrono>
#include <ctime>

#include "core/text/jinja/access.h"
#include "core/text/jinja/error.h"
#include "core/text/jinja/printing.h"

namespace tf::jinja {
namespace {

Value range(const Arguments& arguments) {
  const auto [first, second, third] = arguments.bind({{"start"}, {"stop", 0}, {"step", 1}});
  const bool has_start = arguments.positional.size() > 1;
  const int64_t stop = (has_start ? second : first).index();
  const int64_t step = third.index();
  if (step == 0) throw Error("a range's step cannot be zero");
  std::vector<Value> numbers;
  for (int64_t i = has_start ? first.index() : 0; step > 0 ? i < stop : i > stop; i += step) {
    if (numbers.size() == kMaxRange) throw Error("a range is longer than " + std::to_string(kMaxRange));
    numbers.emplace_back(i);
  }
  return List(std::move(numbers), List::Kind::kRange);
}

// From a map or a list of pairs, and then from the named arguments.
Dict make_dict(const Arguments& arguments) {
  const Value source = Arguments{arguments.positional, {}}.only({"source", Text()});
  std::vector<Dict::Entry> entries;
  for (const Value& item : source.is<Dict>() ? source.get_if<Dict>()->items() : iterate(source)) {
    const List pair = iterate(item);
    if (pair.size() != 2) throw Error("a map is made of pairs");
    entries.emplace_back(pair[0], pair[1]);
  }
  for (const Dict::Entry& entry : arguments.named) entries.push_back(entry);
  return Dict(std::move(entries));
}

Value joiner(const Arguments& arguments) {
  return make_function([separator = to_text(arguments.only({"sep", ", "})), used = false](const Arguments&) mutable {
    return Value(std::exchange(used, true) ? separator : Text());
  });
}

Value raise_exception(const Arguments& arguments) { throw Refusal(to_text(arguments.only("message")).str()); }

Value strftime_now(const Arguments& arguments) {
  const Text format = arguments.only("format").text();
  const auto now = std::chrono::system_clock::now().time_since_epoch();
  const std::time_t seconds = std::chrono::duration_cast<std::chrono::seconds>(now).count();
  const int64_t microseconds = std::chrono::duration_cast<std::chrono::microseconds>(now).count() % 1'000'000;
  std::tm local{};
  localtime_r(&seconds, &local);
  local.tm_isdst = -1;

  // Python fills in these three itself, and its `now` has no time zone.
  std::string pattern;
  const std::string_view view = format.view();
  for (size_t at = 0; at < view.size();) {
    const std::string_view piece = view.substr(at, view[at] == '%' ? 2 : 1);
    if (piece == "%f") {
      pattern += std::to_string(1'000'000 + microseconds).substr(1);
    } else if (piece != "%z" && piece != "%Z") {
      pattern += piece;
    }
    at += piece.size();
  }
  std::string text(std::min(16 * pattern.size() + 256, kMaxTextBytes), '\0');
  text.resize(std::strftime(text.data(), text.size(), pattern.c_str(), &local));
  return Text(text, format.origin());
}

Value lacking(const char* name) {
  return make_function(
      [name](const Arguments&) -> Value { throw Error(unsupported("the function '" + std::string(name) + "'")); });
}

}  // namespace

Value Namespace::attribute(const Text& name) {
  const auto found = attributes_.find(name.view());
  const bool hidden = name.view().starts_with('_');  // by the sandbox
  return found == attributes_.end() || hidden ? Object::attribute(name) : found->second;
}

Globals::Globals()
    : functions_(std::vector<Dict::Entry>{
          {"namespace", make_function([this](const Arguments& arguments) { return make_namespace(arguments); })},
          {"range", make_function(range)},
          {"raise_exception", make_function(raise_exception)},
          {"strftime_now", make_function(strftime_now)},
          {"dict", make_function(make_dict)},
          {"joiner", make_function(joiner)},
          {"cycler", lacking("cycler")},
          {"lipsum", lacking("lipsum")},
      }) {}

Globals::~Globals() {
  for (const auto& space : namespaces_) space->clear();
}

Value Globals::make_namespace(const Arguments& arguments) {
  const Dict attributes = make_dict(arguments);
  const auto space = std::make_shared<Namespace>();
  namespaces_.push_back(space);
  for (const auto& [name, value] : attributes.entries()) space->set(name.text(), value);
  return ObjectPtr(space);
}

}  // namespace tf::jinja
