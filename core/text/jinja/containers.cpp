// List and Dict, of value.h.
#include <algorithm>
#include <unordered_map>

#include "core/text/jinja/budget.h"
#include "core/text/jinja/error.h"
#include "core/text/jinja/value.h"

namespace tf::jinja {
namespace {

// The depth of a container, `so_far` deep, once it holds `item`.
int depth_with(int so_far, const Value& item) {
  if (item.depth() >= kMaxValueDepth) throw Error("lists and maps nest too deeply");
  return std::max(so_far, item.depth() + 1);
}

}  // namespace

struct List::Storage {
  explicit Storage(std::vector<Value> values)
      : reservation(sizeof(Storage) + values.capacity() * sizeof(Value)), items(std::move(values)) {
    for (const Value& item : items) depth = depth_with(depth, item);
  }

  Reservation reservation;
  std::vector<Value> items;  // never reallocated
  int depth = 1;
  bool extensible = false;  // only what concat made, which belongs to one render
  size_t taken = 0;         // by a generator's readers
};

List::List(std::vector<Value> items, Kind kind)
    : storage_(std::make_shared<Storage>(std::move(items))), size_(storage_->items.size()), kind_(kind) {}

const Value* List::begin() const { return storage_->items.data() + offset_; }

const Value* List::end() const { return begin() + size_; }

const Value& List::operator[](size_t index) const { return begin()[index]; }

int List::depth() const { return storage_->depth; }

List List::as(Kind kind) const {
  List copy = *this;
  copy.kind_ = kind;
  return copy;
}

List List::sublist(size_t begin, size_t end) const {
  List part = *this;
  part.offset_ += begin;
  part.size_ = end - begin;
  return part;
}

List List::concat(const List& other) const {
  std::vector<Value>& items = storage_->items;
  // Items shallower than the storage cannot refer to it, so extending it makes no cycle.
  if (storage_->extensible && offset_ + size_ == items.size() && other.size() <= items.capacity() - items.size() &&
      other.depth() <= depth()) {
    for (const Value& item : other) items.push_back(item);
    return sublist(0, size() + other.size());
  }
  const size_t capacity = 2 * (size() + other.size());
  Budget::check_room(capacity * sizeof(Value));
  std::vector<Value> joined;
  joined.reserve(capacity);
  for (const Value& item : *this) joined.push_back(item);
  for (const Value& item : other) joined.push_back(item);
  List result(std::move(joined), kind_);
  result.storage_->extensible = true;
  return result;
}

List List::take(size_t count) const {
  if (kind_ != Kind::kGenerator) return sublist(0, std::min(count, size())).as(Kind::kList);
  const size_t first = storage_->taken;
  storage_->taken += std::min(count, size() - first);
  return sublist(first, storage_->taken).as(Kind::kList);
}

struct Dict::Storage {
  static constexpr size_t kIndexedFrom = 16;  // entries; fewer are quicker to scan

  explicit Storage(size_t capacity)
      : reservation(sizeof(Storage) + capacity * sizeof(Entry)), indexed(capacity >= kIndexedFrom) {
    entries.reserve(capacity);
  }

  // entries.size() if the key is absent.
  size_t position(const Value& key) const {
    if (indexed && key.is<Text>()) {
      const auto found = index.find(key.text().view());
      return found == index.end() ? entries.size() : found->second;
    }
    Budget::spend(entries.size() / kIndexedFrom);
    size_t at = 0;
    while (at < entries.size() && entries[at].first != key) ++at;
    return at;
  }

  Reservation reservation;
  bool indexed;
  std::vector<Entry> entries;
  std::unordered_map<std::string_view, size_t> index;  // of the string keys
  int depth = 1;
};

Dict::Dict(std::vector<Entry> entries) {
  auto storage = std::make_shared<Storage>(entries.size());
  for (Entry& entry : entries) {
    auto [key, value] = std::move(entry);
    key.require_hashable();
    storage->depth = depth_with(depth_with(storage->depth, key), value);
    const size_t at = storage->position(key);
    if (at < storage->entries.size()) {
      storage->entries[at].second = std::move(value);
      continue;
    }
    if (storage->indexed && key.is<Text>()) storage->index.emplace(key.text().view(), at);
    storage->entries.emplace_back(std::move(key), std::move(value));
  }
  storage_ = std::move(storage);
}

const std::vector<Dict::Entry>& Dict::entries() const { return storage_->entries; }

const Value* Dict::find(const Value& key) const {
  const size_t at = storage_->position(key);
  return at < entries().size() ? &entries()[at].second : nullptr;
}

int Dict::depth() const { return storage_->depth; }

List Dict::keys() const {
  std::vector<Value> keys;
  for (const Entry& entry : entries()) keys.push_back(entry.first);
  return List(std::move(keys), List::Kind::kKeys);
}

List Dict::values() const {
  std::vector<Value> values;
  for (const Entry& entry : entries()) values.push_back(entry.second);
  return List(std::move(values), List::Kind::kValues);
}

List Dict::items() const {
  std::vector<Value> items;
  for (const auto& [key, value] : entries()) items.emplace_back(List({key, value}, List::Kind::kTuple));
  return List(std::move(items), List::Kind::kItems);
}

}  // namespace tf::jinja
