#include "core/serving/cache/disk_store.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <system_error>
#include <utility>
#include <vector>

#include "core/serving/cache/state_file.h"
#include "core/util/bytes.h"
#include "core/util/error.h"
#include "core/util/files.h"
#include "core/util/log.h"
#include "core/util/memory.h"

namespace tf::core {
namespace {

namespace fs = std::filesystem;

struct StateFile {
  fs::file_time_type used_at;
  fs::path path;
  uint64_t bytes;
};

// The least recently used first. Files that are not named as states are none of our business.
std::vector<StateFile> list_state_files(const fs::path& folder) {
  std::vector<StateFile> files;
  for (const fs::path& path : list_folder(folder)) {
    if (!is_state_file_name(path.filename())) continue;
    std::error_code error;
    const uint64_t bytes = fs::file_size(path, error);
    if (!error) files.push_back({fs::last_write_time(path, error), path, bytes});
  }
  std::ranges::sort(files, {}, &StateFile::used_at);
  return files;
}

}  // namespace

void prepare_state_folder(const fs::path& folder) {
  std::error_code error;
  if (fs::create_directories(folder, error)) fs::permissions(folder, fs::perms::owner_all, error);
  if (!error && ::access(folder.c_str(), R_OK | W_OK | X_OK) != 0) error.assign(errno, std::generic_category());
  if (error) throw InputError(fmt::format("--prompt-cache-disk {}: {}", folder.string(), error.message()));
}

DiskStore::DiskStore(DiskSetup setup) : setup_(std::move(setup)) {
  make_room(0, 0);
  size_t foreign = 0;
  for (const StateFile& file : list_state_files(setup_.folder)) {
    if (file.path.extension() != ".state") continue;
    try {
      std::optional<StateKey> key = read_state_key(file.path, setup_.identity);
      if (!key) {
        ++foreign;
      } else if (state_file_name(setup_.identity, *key) != file.path.filename()) {
        throw std::runtime_error("its tokens are not those that it is named for");
      } else {
        keys_.emplace(file.path.filename(), std::move(*key));
      }
    } catch (const std::runtime_error& error) {
      log_warning("skipping {}: {}", file.path.string(), error.what());
    }
  }
  log_info("{} holds {} states for this model and build, and {} for others; it may take {}", setup_.folder.string(),
           keys_.size(), foreign, format_bytes(setup_.bytes));
  writer_ = std::thread([this] { retry_while_out_of_memory([this] { write_queued(); }); });
}

DiskStore::~DiskStore() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  wake_.notify_one();
  writer_.join();
}

std::optional<StateKey> DiskStore::find(std::span<const int32_t> prompt, uint32_t limit) const {
  const std::lock_guard lock(mutex_);
  const StateKey* best = nullptr;
  for (const auto& [name, key] : keys_) {
    if ((best == nullptr || key.position > best->position) && key.serves(prompt, limit)) best = &key;
  }
  return best == nullptr ? std::nullopt : std::optional(*best);
}

bool DiskStore::read(const State& state) {
  const fs::path path = setup_.folder / state_file_name(setup_.identity, state.key());
  try {
    read_state_file(path, setup_.identity, state);
    return true;
  } catch (const std::runtime_error& error) {
    log_warning("skipping {}: {}", path.string(), error.what());
    forget(state.key());
    return false;
  }
}

void DiskStore::write_later(std::weak_ptr<const State> state) {
  const std::lock_guard lock(mutex_);
  to_write_.push_back(std::move(state));
  wake_.notify_one();
}

bool DiskStore::touch(const StateKey& key) {
  const std::lock_guard lock(mutex_);
  if (!has_file(key)) return false;
  to_touch_.push_back(state_file_name(setup_.identity, key));
  wake_.notify_one();
  return true;
}

void DiskStore::forget(const StateKey& key) {
  const std::lock_guard lock(mutex_);
  keys_.erase(state_file_name(setup_.identity, key));
}

uint64_t DiskStore::writes() const {
  const std::lock_guard lock(mutex_);
  return writes_;
}

// A damaged file has the right name and another key.
bool DiskStore::has_file(const StateKey& key) const {
  const auto found = keys_.find(state_file_name(setup_.identity, key));
  return found != keys_.end() && found->second.position == key.position && found->second.tokens == key.tokens;
}

void DiskStore::write_queued() {
  while (true) {
    std::unique_lock lock(mutex_);
    wake_.wait(lock, [&] { return stopping_ || !to_write_.empty() || !to_touch_.empty(); });
    if (to_write_.empty() && to_touch_.empty()) return;
    const std::deque<std::string> names = std::exchange(to_touch_, {});
    std::shared_ptr<const State> state;
    if (!to_write_.empty()) {
      state = to_write_.front().lock();
      to_write_.pop_front();
      if (state && has_file(state->key())) state.reset();
    }
    lock.unlock();

    std::error_code ignored;
    for (const std::string& name : names) {
      fs::last_write_time(setup_.folder / name, fs::file_time_type::clock::now(), ignored);
    }
    if (state) write(*state);
  }
}

void DiskStore::write(const State& state) {
  const std::string name = state_file_name(setup_.identity, state.key());
  const uint64_t bytes = state_file_bytes(state);
  try {
    if (bytes > setup_.bytes) throw std::runtime_error("it is larger than --prompt-cache-disk-gib");
    const auto write_with = [&](uint64_t free_bytes) {
      make_room(bytes, free_bytes);
      write_state_file(setup_.folder / name, setup_.identity, state);
    };
    try {
      const fs::space_info space = fs::space(setup_.folder);
      write_with(space.capacity > 0 ? space.available : bytes);  // some file systems do not tell
    } catch (const std::system_error& error) {
      // A quota does not show in the free space, and another program may have taken that meanwhile.
      if (error.code().value() != ENOSPC && error.code().value() != EDQUOT) throw;
      write_with(0);
    }
    const std::lock_guard lock(mutex_);
    keys_[name] = state.key();
    ++writes_;
    last_write_failed_ = false;
  } catch (const std::exception& error) {
    if (!std::exchange(last_write_failed_, true)) {
      log_warning("cannot keep a state in {}: {}", setup_.folder.string(), error.what());
    }
  }
}

void DiskStore::make_room(uint64_t bytes, uint64_t free_bytes) {
  const std::vector<StateFile> files = list_state_files(setup_.folder);
  uint64_t held = 0;
  for (const StateFile& file : files) held += file.bytes;
  const uint64_t room = std::min(setup_.bytes, held + free_bytes);
  if (bytes > room) throw std::runtime_error("the disk is full");
  for (const StateFile& file : files) {
    if (held + bytes <= room) break;
    {
      const std::lock_guard lock(mutex_);
      keys_.erase(file.path.filename());
    }
    std::error_code error;
    fs::remove(file.path, error);
    if (!error) held -= file.bytes;
  }
}

}  // namespace tf::core
