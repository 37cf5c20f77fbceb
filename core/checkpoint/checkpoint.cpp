#include "core/checkpoint/checkpoint.h"

#include <poll.h>
#include <sys/inotify.h>

#include <algorithm>
#include <boost/json/value.hpp>
#include <chrono>
#include <set>
#include <utility>

#include "core/checkpoint/document.h"
#include "core/checkpoint/gguf_documents.h"
#include "core/checkpoint/gguf_file.h"
#include "core/checkpoint/gguf_parts.h"
#include "core/util/error.h"
#include "core/util/files.h"
#include "core/util/log.h"
#include "core/util/sha256.h"

namespace tf::core {
namespace {

namespace fs = std::filesystem;

bool stays_inside_folder(const fs::path& name) {
  return !name.empty() && name.is_relative() && std::find(name.begin(), name.end(), "..") == name.end();
}

int64_t ticks_of(const timespec& time) {
  using std::chrono::nanoseconds;
  const std::chrono::sys_time<nanoseconds> moment(std::chrono::seconds(time.tv_sec) + nanoseconds(time.tv_nsec));
  return std::chrono::file_clock::from_sys(moment).time_since_epoch().count();
}

// From the status of the very file that is mapped, which its path may no longer name. Archives and images give many
// files one modification time, in whole seconds; such a file is told from the next by when it arrived.
std::string identity_of(const MappedFile& file) {
  const struct stat& status = file.status();
  return fmt::format("{} {} {}\n", fs::canonical(file.path()).string(), status.st_size,
                     ticks_of(status.st_mtim.tv_nsec != 0 ? status.st_mtim : status.st_ctim));
}

const Checkpoint& owner(const tf_checkpoint* self) { return *static_cast<const Checkpoint*>(self->host); }

}  // namespace

Checkpoint::Checkpoint(const fs::path& path) : location_(locate_checkpoint(path)), writes_(inotify_init1(IN_CLOEXEC)) {
  if (location_.is_gguf) {
    open_gguf();
  } else if (location_.index.empty()) {
    open_plain_files();
  } else {
    open_indexed_shards();
  }
  // Otherwise every plugin would decline the checkpoint, each in its own words.
  if (const auto config = document("config.json")) {
    parse_json_object(*config, (folder() / "config.json").string());
    id_ += *config;
  }
  id_ = sha256_hex(id_);

  abi_.size = TF_CHECKPOINT_SIZE;
  abi_.host = this;
  abi_.path = location_.path.c_str();
  abi_.format = location_.is_gguf ? "gguf" : "safetensors";
  abi_.tensor_count = tensors_.size();
  abi_.tensor_at = [](const tf_checkpoint* self, uint64_t index) {
    const std::vector<tf_tensor>& tensors = owner(self).tensors_;
    return index < tensors.size() ? &tensors[index] : nullptr;
  };
  abi_.find_tensor = [](const tf_checkpoint* self, const char* name) { return owner(self).find(name); };
  abi_.document = [](const tf_checkpoint* self, const char* name) { return owner(self).lend_document(name); };
}

const tf_tensor* Checkpoint::find(std::string_view name) const {
  const auto found = by_name_.find(name);
  return found == by_name_.end() ? nullptr : &tensors_[found->second];
}

std::optional<std::string> Checkpoint::document(const std::string& name) const {
  if (location_.is_gguf) return gguf_document(*gguf_parts_.front(), name);
  if (!stays_inside_folder(name) || !has_entry(folder() / name)) return std::nullopt;
  return read_document(folder() / name);
}

void Checkpoint::open_indexed_shards() {
  const std::string index_name = location_.index.string();
  const boost::json::object index = parse_json_object(read_document(location_.index), index_name);
  const boost::json::value* map_value = index.if_contains("weight_map");
  if (map_value == nullptr || !map_value->is_object()) throw InputError(index_name + " has no weight_map");
  const boost::json::object& weight_map = map_value->get_object();

  std::set<std::string_view> shards;
  for (const auto& item : weight_map) {
    if (!item.value().is_string()) {
      throw InputError(fmt::format("{} gives no file name for tensor {}", index_name, item.key_c_str()));
    }
    shards.insert(item.value().get_string().c_str());
  }
  for (const std::string_view shard : shards) {
    if (!stays_inside_folder(shard)) {
      throw InputError(fmt::format("{} names the shard \"{}\", which is outside its folder", index_name, shard));
    }
    if (!has_entry(folder() / shard)) {
      throw InputError(fmt::format("{} names the shard {}, which is missing", index_name, shard));
    }
    for (const StoredTensor& tensor : open_file(folder() / shard).tensors()) {
      const boost::json::value* home = weight_map.if_contains(tensor.name);
      if (home == nullptr || home->get_string().c_str() == shard) add(tensor);
    }
  }
  for (const auto& item : weight_map) {
    if (find(item.key_c_str()) == nullptr) {
      throw InputError(fmt::format("tensor {} is missing from {}, where the index puts it", item.key_c_str(),
                                   (folder() / item.value().get_string().c_str()).string()));
    }
  }
}

void Checkpoint::open_plain_files() {
  for (const fs::path& file : location_.files) {
    for (const StoredTensor& tensor : open_file(file).tensors()) {
      if (!add(tensor)) {
        throw InputError(fmt::format("tensor {} is in {} and in another file of that folder; name the file to load",
                                     tensor.name, file.string()));
      }
    }
  }
}

void Checkpoint::open_gguf() {
  gguf_parts_ = open_gguf_parts(location_.files);
  for (const auto& part : gguf_parts_) {
    keep(part->file());
    for (const StoredTensor& tensor : part->tensors()) {
      if (!add(tensor)) part->refuse(fmt::format("tensor {} appears twice", tensor.name));
    }
  }
}

const SafetensorsFile& Checkpoint::open_file(const fs::path& path) {
  const SafetensorsFile& file = files_.emplace_back(path);
  keep(file.file());
  return file;
}

void Checkpoint::keep(const MappedFile& file) {
  mapped_.push_back(&file);
  id_ += identity_of(file);
  inotify_add_watch(writes_.get(), fmt::format("/proc/self/fd/{}", file.descriptor()).c_str(), IN_MODIFY);
}

// A file's status misses a writer that puts the old time back. inotify misses one on another machine, tells of a write
// only after it, and may not be available.
std::string Checkpoint::why_changed() const {
  const auto changed = std::ranges::find_if(mapped_, &MappedFile::has_changed);
  pollfd event{writes_.get(), POLLIN, 0};
  if (changed == mapped_.end() && poll(&event, 1, 0) <= 0) return {};
  return fmt::format(
      "{} has changed on disk since it was opened, or can no longer be read; restart to load it anew. To replace a "
      "file that is in use, write the new one beside it and rename it",
      (changed != mapped_.end() ? (*changed)->path() : path()).string());
}

void Checkpoint::evict_released() const {
  for (const MappedFile* file : mapped_) file->evict_released();
}

void Checkpoint::substitute(std::string_view name, std::string bytes) {
  id_ = sha256_hex(id_ + std::string(name) + sha256_hex(bytes));
  tensors_[by_name_.at(name)].data = substitutes_.emplace_back(std::move(bytes)).data();
}

bool Checkpoint::add(const StoredTensor& tensor) {
  if (!by_name_.emplace(tensor.name, tensors_.size()).second) return false;
  tensors_.push_back({TF_TENSOR_SIZE, static_cast<uint32_t>(tensor.shape.size()), tensor.name.c_str(),
                      tensor.dtype.c_str(), tensor.shape.data(), tensor.data.data(), tensor.data.size()});
  return true;
}

const char* Checkpoint::lend_document(const char* name) const noexcept {
  try {
    const std::lock_guard lock(lent_mutex_);
    const auto [entry, is_new] = lent_documents_.try_emplace(name);
    std::optional<std::string>& text = entry->second;
    if (is_new) text = document(name);
    return text ? text->c_str() : nullptr;
  } catch (const std::exception& error) {
    log_line(LogLevel::kWarning, error.what());
    return nullptr;
  }
}

}  // namespace tf::core
