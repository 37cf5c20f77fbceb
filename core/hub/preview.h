#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "core/hub/cache.h"
#include "core/hub/client.h"

namespace tf::core {

// A temporary snapshot that can be planned but not loaded. What the cache has is linked; of the other files the
// documents are whole, and the weights are their headers followed by a hole. Throws InputError.
class Preview {
 public:
  Preview(const CachedRepository& cache, std::string commit);
  Preview(const Preview&) = delete;
  Preview& operator=(const Preview&) = delete;
  ~Preview();

  const std::filesystem::path& snapshot() const { return snapshot_; }

  // Files that it has already are left as they are.
  void add(const HubClient& hub, const std::vector<HubFile>& files) const;

  // With `name` in place of the temporary folder.
  std::string reworded(std::string_view message, const std::string& name) const;

 private:
  void add(const HubClient& hub, const HubFile& file) const;

  CachedRepository cache_;
  std::string commit_;
  std::filesystem::path folder_;
  std::filesystem::path snapshot_;
};

}  // namespace tf::core
