// The filters of lists and maps.
#include <algorithm>

#include "core/text/jinja/access.h"
#include "core/text/jinja/budget.h"
#include "core/text/jinja/error.h"
#include "core/text/jinja/filters.h"
#include "core/text/jinja/numbers.h"
#include "core/text/jinja/operators.h"
#include "core/text/jinja/printing.h"
#include "core/text/jinja/strings.h"
#include "core/text/jinja/tests.h"

namespace tf::jinja {
namespace {

Value generator(std::vector<Value> items) { return List(std::move(items), List::Kind::kGenerator); }

List transform(const List& items, const std::function<Value(const Value&)>& function) {
  Budget::spend(items.size());
  std::vector<Value> results;
  results.reserve(items.size());
  for (const Value& item : items) results.push_back(function(item));
  return List(std::move(results));
}

// What an `attribute` argument, such as "function.name" or 0, picks from each item. None picks the item itself.
List pick(const List& items, const Value& attribute, const Value& fallback = None{}) {
  if (attribute.is<None>()) return items;
  const auto to_key = [](const Value& part) {
    const std::optional<Int> index = parse_integer(part.text().view(), 10);
    return index && *index >= 0 ? Value(*index) : part;
  };
  const List path =
      attribute.is<Text>() ? transform(split(attribute.text(), ".", -1), to_key) : List(std::vector{attribute});
  return transform(items, [&](Value item) {
    for (const Value& key : path) {
      item = get_item(item, key);
      if (item.is<Undefined>() && !fallback.is<None>()) item = fallback;
    }
    return item;
  });
}

List sort_keys(const List& items, const Value& attribute, const Value& case_sensitive) {
  List keys = pick(items, attribute);
  if (case_sensitive.truthy()) return keys;
  return transform(keys, [](const Value& key) { return key.is<Text>() ? Value(lower(key.text())) : key; });
}

List sorted(const List& items, const List& keys, const Value& reverse) {
  std::vector<Value> result;
  for (const size_t position : sorted_order(keys, reverse.truthy())) result.push_back(items[position]);
  return List(std::move(result));
}

const Dict& require_dict(const Value& value) {
  if (!value.is<Dict>()) value.fail_as("a mapping");
  return *value.get_if<Dict>();
}

// The arguments after the first `count`, for the filter or test that one of those names.
Arguments remaining(const Arguments& arguments, int count) {
  return {{arguments.positional.begin() + count, arguments.positional.end()}, arguments.named};
}

Value filter_first(const Value& self) {
  const List items = self.is<List>() ? self.get_if<List>()->take(1) : iterate(self);
  return items.empty() ? Value(Undefined{Text("first"), "empty sequence"}) : items[0];
}

Value filter_last(const Value& self) {
  if (length(self) == 0) return Undefined{Text("last"), "empty sequence"};
  const List items = iterate(self);
  return items[items.size() - 1];
}

Value filter_items(const Value& self) {
  return self.is<Undefined>() ? generator({}) : Value(require_dict(self).items().as(List::Kind::kGenerator));
}

Value filter_reverse(const Value& self) {
  if (self.is<Text>()) return get_slice(self, None{}, None{}, -1);
  const bool is_generator = self.is<List>() && self.get_if<List>()->kind() == List::Kind::kGenerator;
  const Value reversed = get_slice(iterate(self), None{}, None{}, -1);
  return reversed.get_if<List>()->as(is_generator ? List::Kind::kList : List::Kind::kGenerator);
}

Value filter_join(const Value& self, const Arguments& arguments) {
  const auto [separator, attribute] = arguments.bind({{"d", Text()}, {"attribute", None{}}});
  return join(to_text(separator), transform(pick(iterate(self), attribute), to_text));
}

Value filter_map(const Value& self, const Arguments& arguments) {
  if (!self.truthy()) return generator({});
  if (arguments.positional.empty()) {
    const auto [attribute, fallback] = arguments.bind({{"attribute"}, {"default", None{}}});
    return pick(iterate(self), attribute, fallback).as(List::Kind::kGenerator);
  }
  const Builtin filter = require_filter(arguments.positional[0].text().view());
  const Arguments rest = remaining(arguments, 1);
  return transform(iterate(self), [&](const Value& item) { return filter(item, rest); }).as(List::Kind::kGenerator);
}

template <bool kKeep, bool kByAttribute>
Value filter_select(const Value& self, const Arguments& arguments) {
  if (!self.truthy()) return generator({});
  if (kByAttribute && arguments.positional.empty()) throw Error("missing argument 'attribute'");
  const List items = iterate(self);
  List verdicts = kByAttribute ? pick(items, arguments.positional[0]) : items;
  constexpr int kTestAt = kByAttribute ? 1 : 0;
  if (arguments.positional.size() > kTestAt) {
    const Builtin test = require_test(arguments.positional[kTestAt].text().view());
    const Arguments rest = remaining(arguments, kTestAt + 1);
    verdicts = transform(verdicts, [&](const Value& subject) { return test(subject, rest); });
  }
  std::vector<Value> kept;
  for (size_t i = 0; i < items.size(); ++i) {
    if (verdicts[i].truthy() == kKeep) kept.push_back(items[i]);
  }
  return generator(std::move(kept));
}

Value filter_sort(const Value& self, const Arguments& arguments) {
  const auto [reverse, case_sensitive, attribute] =
      arguments.bind({{"reverse", false}, {"case_sensitive", false}, {"attribute", None{}}});
  const List items = iterate(self);
  std::vector<std::vector<Value>> rows(items.size());
  for (const Value& column : attribute.is<Text>() ? split(attribute.text(), ",", -1) : List(std::vector{attribute})) {
    const List keys = sort_keys(items, column, case_sensitive);
    for (size_t i = 0; i < items.size(); ++i) rows[i].push_back(keys[i]);
  }
  size_t next = 0;
  return sorted(items, transform(items, [&](const Value&) { return List(std::move(rows[next++])); }), reverse);
}

Value filter_dictsort(const Value& self, const Arguments& arguments) {
  const auto [case_sensitive, by, reverse] =
      arguments.bind({{"case_sensitive", false}, {"by", "key"}, {"reverse", false}});
  if (by != "key" && by != "value") throw Error("dictsort sorts by 'key' or by 'value'");
  const List items = require_dict(self).items();
  return sorted(items, sort_keys(items, by == "key" ? 0 : 1, case_sensitive), reverse);
}

Value filter_unique(const Value& self, const Arguments& arguments) {
  const auto [case_sensitive, attribute] = arguments.bind({{"case_sensitive", false}, {"attribute", None{}}});
  const List items = iterate(self);
  const List keys = sort_keys(items, attribute, case_sensitive);
  // Entered backwards, so that each key is left with its first position.
  std::vector<Dict::Entry> entries;
  for (size_t i = items.size(); i-- > 0;) entries.emplace_back(keys[i], i);
  const Dict first_positions(std::move(entries));
  std::vector<Value> kept;
  for (size_t i = 0; i < items.size(); ++i) {
    const Value* first = first_positions.find(keys[i]);
    if (first == nullptr || *first == i) kept.push_back(items[i]);
  }
  return generator(std::move(kept));
}

template <bool kLargest>
Value filter_extreme(const Value& self, const Arguments& arguments) {
  const auto [case_sensitive, attribute] = arguments.bind({{"case_sensitive", false}, {"attribute", None{}}});
  const List items = iterate(self);
  if (items.empty()) return Undefined{Text(kLargest ? "max" : "min"), "empty sequence"};
  return items[sorted_order(sort_keys(items, attribute, case_sensitive), kLargest).front()];
}

Value filter_sum(const Value& self, const Arguments& arguments) {
  const auto [attribute, start] = arguments.bind({{"attribute", None{}}, {"start", 0}});
  Value total = start;
  for (const Value& item : pick(iterate(self), attribute)) total = apply(Operator::kAdd, total, item);
  return total;
}

Value filter_batch(const Value& self, const Arguments& arguments) {
  const auto [count, fill] = arguments.bind({{"linecount"}, {"fill_with", None{}}});
  if (count.index() < 1) throw Error("a batch needs at least one item");
  const auto size = static_cast<size_t>(count.index());
  const List items = iterate(self);
  std::vector<Value> batches;
  for (size_t begin = 0; begin < items.size(); begin += size) {
    const List batch = items.sublist(begin, std::min(begin + size, items.size()));
    const size_t missing = fill.is<None>() ? 0 : size - batch.size();
    batches.push_back(apply(Operator::kAdd, batch, apply(Operator::kMultiply, List(std::vector{fill}), missing)));
  }
  return generator(std::move(batches));
}

constexpr NamedBuiltin kFilters[] = {
    {"batch", filter_batch},
    {"count", without_arguments<length>},
    {"dictsort", filter_dictsort},
    {"first", without_arguments<filter_first>},
    {"items", without_arguments<filter_items>},
    {"join", filter_join},
    {"last", without_arguments<filter_last>},
    {"length", without_arguments<length>},
    {"list", without_arguments<iterate>},
    {"map", filter_map},
    {"max", filter_extreme<true>},
    {"min", filter_extreme<false>},
    {"reject", filter_select<false, false>},
    {"rejectattr", filter_select<false, true>},
    {"reverse", without_arguments<filter_reverse>},
    {"select", filter_select<true, false>},
    {"selectattr", filter_select<true, true>},
    {"sort", filter_sort},
    {"sum", filter_sum},
    {"unique", filter_unique},
};

}  // namespace

std::span<const NamedBuiltin> sequence_filters() { return kFilters; }

}  // namespace tf::jinja
