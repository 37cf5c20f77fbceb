#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace tf::core {

// One repository in the local Hugging Face cache, which their tools and we both read and write:
//   models--OWNER--NAME/blobs/ETAG
//   models--OWNER--NAME/snapshots/COMMIT/FILE, a link to a blob
//   models--OWNER--NAME/refs/BRANCH_OR_TAG, which holds a commit
//   .locks/models--OWNER--NAME/ETAG.lock
class CachedRepository {
 public:
  // Creates nothing. Throws InputError if no variable says where the cache is.
  explicit CachedRepository(const std::string& repository);

  const std::filesystem::path& folder() const { return folder_; }
  std::filesystem::path snapshot(const std::string& commit) const { return folder_ / "snapshots" / commit; }
  std::filesystem::path blob(const std::string& etag) const { return folder_ / "blobs" / etag; }
  std::filesystem::path lock(const std::string& etag) const;

  // Nothing unless the cache has a snapshot of it.
  std::optional<std::string> commit_of(const std::string& revision) const;
  // Of all snapshots.
  std::vector<std::string> commits() const;
  // Those of a snapshot that are there, as the hub names them.
  std::vector<std::string> files(const std::string& commit) const;

  void create_folders() const;
  void link(const std::string& commit, const std::string& file, const std::string& etag) const;
  void set_commit_of(const std::string& revision, const std::string& commit) const;

 private:
  std::filesystem::path folder_;
};

// The folder of "owner/name" if the cache has a snapshot of it, or the snapshot of "owner/name@REVISION".
std::optional<std::filesystem::path> find_in_hub_cache(const std::string& hub_id);

}  // namespace tf::core
