#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "abi/snapshot.h"
#include "core/serving/cache/block_pool.h"

namespace tf::core {

// Which state: the one at `position`, having read these tokens.
struct StateKey {
  uint32_t position = 0;
  std::vector<int32_t> tokens;  // through the plugin's lookahead; never empty

  bool operator==(const StateKey&) const = default;

  // Whether a prompt can resume from it, at `limit` or before.
  bool serves(std::span<const int32_t> prompt, uint32_t limit) const {
    return position <= limit && tokens.size() <= prompt.size() && tokens.back() == prompt[tokens.size() - 1] &&
           std::equal(tokens.begin(), tokens.end(), prompt.begin());
  }
};

// A lane's snapshot, in blocks of a pool that outlives it. It is shared by whoever is using it, on any thread.
class State {
 public:
  // The pool has the blocks free.
  State(StateKey key, uint64_t bytes, BlockPool& pool)
      : key_(std::move(key)), bytes_(bytes), pool_(pool), blocks_(pool.take(pool.blocks_for(bytes))) {}
  State(const State&) = delete;
  State& operator=(const State&) = delete;
  ~State() { pool_.give_back(blocks_); }

  const StateKey& key() const { return key_; }
  uint64_t bytes() const { return bytes_; }
  size_t block_count() const { return blocks_.size(); }
  // The part of a block that is in use.
  std::span<char> block(size_t index) const {
    return {static_cast<char*>(blocks_[index]), std::min(pool_.block_bytes(), bytes_ - index * pool_.block_bytes())};
  }
  tf_snapshot_bytes abi() const {
    return {TF_SNAPSHOT_BYTES_SIZE, pool_.on_device() ? 1U : 0U, bytes_, pool_.block_bytes(), blocks_.data()};
  }

 private:
  StateKey key_;
  uint64_t bytes_;
  BlockPool& pool_;
  std::vector<void*> blocks_;
};

}  // namespace tf::core
