#pragma once

#include <condition_variable>
#include <cstdint>
#include <deque>
#include <filesystem>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <thread>

#include "core/serving/cache/state.h"

namespace tf::core {

struct DiskSetup {
  std::filesystem::path folder;
  uint64_t bytes = 0;
  std::string identity;  // see state_file.h
};

// Makes the folder, for its owner alone, if it is not there. Throws InputError if it cannot be written to.
void prepare_state_folder(const std::filesystem::path& folder);

// A folder of states, which other models and processes may share. A failure is logged and costs only that state. Any
// thread may call it.
class DiskStore {
 public:
  // Lists the states that are there.
  explicit DiskStore(DiskSetup setup);
  // Finishes the queued writes.
  ~DiskStore();

  // The longest state that serves the prompt.
  std::optional<StateKey> find(std::span<const int32_t> prompt, uint32_t limit) const;
  // Fills in the state's blocks, which takes long. If that fails, the file is not offered again.
  bool read(const State& state);
  // Writes it on the store's own thread, unless by then it has been evicted or written.
  void write_later(std::weak_ptr<const State> state);
  // Makes its file the last to be deleted. False if it has none.
  bool touch(const StateKey& key);
  void forget(const StateKey& key);
  uint64_t writes() const;

 private:
  bool has_file(const StateKey& key) const;  // with mutex_ held
  void write_queued();
  void write(const State& state);
  // Deletes the least recently used files until `bytes` more fit both the budget and the disk. If they never would, it
  // deletes none and throws.
  void make_room(uint64_t bytes, uint64_t free_bytes);

  const DiskSetup setup_;
  mutable std::mutex mutex_;
  std::condition_variable wake_;
  std::map<std::string, StateKey> keys_;  // by file name
  std::deque<std::weak_ptr<const State>> to_write_;
  std::deque<std::string> to_touch_;
  uint64_t writes_ = 0;
  bool stopping_ = false;
  bool last_write_failed_ = false;  // the writer's own
  std::thread writer_;
};

}  // namespace tf::core
