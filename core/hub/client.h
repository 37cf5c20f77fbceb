#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <set>
#include <string>
#include <string_view>

#include "core/hub/retry.h"

namespace tf::core {

class Curl;

struct HubListing {
  std::string commit;
  std::set<std::string> files;  // only those whose names are safe as paths
};

struct HubFile {
  std::string name;
  std::string etag;  // its blob's name in the cache, and on the hub itself its checksum
  uint64_t bytes = 0;
};

// One repository on the hub. Any thread may use it. Everything here blocks, and throws InputError naming the cause.
class HubClient {
 public:
  using OnPiece = std::function<void(uint64_t offset, std::string_view bytes)>;

  explicit HubClient(std::string repository);

  HubListing list(const std::string& revision) const;
  HubFile describe(const std::string& commit, const std::string& name) const;
  // From `offset` on, or from 0 if the server cannot do that.
  void read(const std::string& commit, const std::string& name, uint64_t offset, const OnPiece& on_piece) const;
  // Makes `start`, which is the start of the file, `bytes` long.
  void read_start(const std::string& commit, const HubFile& file, uint64_t bytes, std::string& start) const;

 private:
  // `range` is as in the header of that name, or empty.
  void read_range(const std::string& commit, const std::string& name, const std::string& range,
                  const OnPiece& on_piece) const;
  std::string file_url(const std::string& commit, const std::string& name) const;
  std::unique_ptr<Curl> prepare(const std::string& url) const;
  // Follows redirects, for as long as `send` returns false. It is to perform the request that it is given.
  void follow(std::string url, const std::string& subject, const std::function<bool(Curl&)>& send) const;
  [[noreturn]] void refuse_status(const Curl& curl, const std::string& subject) const;

  std::string repository_;
  std::string endpoint_;
  std::string token_;
};

}  // namespace tf::core
