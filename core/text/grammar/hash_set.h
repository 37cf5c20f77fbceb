#pragma once

#include <array>
#include <cstdint>
#include <memory>

namespace tf::core::grammar {

// A set of well-mixed hashes that costs nothing to copy, since copies share what they have in common. It is a digital
// search tree: a hash's bits, from the lowest up, are the way to it.
class HashSet {
 public:
  bool contains(uint64_t hash) const {
    const Node* node = root_.get();
    for (uint64_t way = hash; node != nullptr && node->hash != hash; way >>= 1) node = node->next[way & 1].get();
    return node != nullptr;
  }

  void insert(uint64_t hash) {
    if (contains(hash)) return;
    root_ = with(root_.get(), hash, hash);
    sum_ += hash;
  }

  // Equal for equal sets.
  uint64_t key() const { return sum_; }

 private:
  struct Node {
    uint64_t hash = 0;
    std::array<std::shared_ptr<const Node>, 2> next = {};
  };

  static std::shared_ptr<const Node> with(const Node* node, uint64_t hash, uint64_t way) {
    auto copy = std::make_shared<Node>(node != nullptr ? *node : Node{hash});
    if (node != nullptr) copy->next[way & 1] = with(node->next[way & 1].get(), hash, way >> 1);
    return copy;
  }

  std::shared_ptr<const Node> root_;
  uint64_t sum_ = 0;
};

}  // namespace tf::core::grammar
