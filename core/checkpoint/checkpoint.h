#pragma once

#include <deque>
#include <filesystem>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "abi/checkpoint.h"
#include "core/checkpoint/location.h"
#include "core/checkpoint/safetensors.h"

namespace tf::core {

class GgufFile;

// Mapped weights and the text files beside them, or the like of those that a GGUF embeds. Any thread may use it.
class Checkpoint {
 public:
  // Checks every header, and config.json's syntax. Throws InputError naming the file and the cause.
  explicit Checkpoint(const std::filesystem::path& path);

  const std::string& name() const { return location_.name; }
  const std::filesystem::path& path() const { return location_.path; }
  const std::filesystem::path& folder() const { return location_.folder; }
  // Equal for two openings of the same, unchanged files.
  const std::string& id() const { return id_; }
  size_t file_count() const { return mapped_.size(); }

  const std::vector<tf_tensor>& tensors() const { return tensors_; }
  const tf_tensor* find(std::string_view name) const;

  // As read_document or gguf_document gives it; nothing if there is no such file.
  std::optional<std::string> document(const std::string& name) const;

  // Empty while the weights are those that id() stands for; otherwise a message for the user. Whatever was computed
  // from the tensors counts only if it is still empty afterwards.
  std::string why_changed() const;
  // Takes out of the page cache what plugins have released so far.
  void evict_released() const;

  // Lends other bytes, as many, in place of a tensor's own. Not while the checkpoint is lent.
  void substitute(std::string_view name, std::string bytes);

  // For lending to a plugin.
  const tf_checkpoint& abi() const { return abi_; }

 private:
  void open_indexed_shards();
  void open_plain_files();
  void open_gguf();
  const SafetensorsFile& open_file(const std::filesystem::path& path);
  void keep(const MappedFile& file);
  // False if the name is taken.
  bool add(const StoredTensor& tensor);
  const char* lend_document(const char* name) const noexcept;

  CheckpointLocation location_;
  std::string id_;
  std::deque<SafetensorsFile> files_;
  std::vector<std::shared_ptr<const GgufFile>> gguf_parts_;
  std::vector<const MappedFile*> mapped_;  // of either
  Descriptor writes_;                      // inotify's; readable once a file has been written to
  std::deque<std::string> substitutes_;
  std::vector<tf_tensor> tensors_;
  std::unordered_map<std::string_view, size_t> by_name_;
  mutable std::mutex lent_mutex_;
  mutable std::map<std::string, std::optional<std::string>> lent_documents_;
  tf_checkpoint abi_{};
};

}  // namespace tf::core
