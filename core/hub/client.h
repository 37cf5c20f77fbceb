#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <set>
#include <string>
#include <string_view>

#include "core/util/error.h"

namespace tf::core {

class Curl;

// A broken connection or a busy server: worth another try.
class PassingHubError : public InputError {
 public:
  using InputError::InputError;
};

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

  // `revision` is "main" or a commit.
  HubListing list(const std::string& revision) const;
  HubFile describe(const std::string& commit, const std::string& name) const;
  // From `offset` on, or from 0 if the server cannot do that.
  void read(const std::string& commit, const std::string& name, uint64_t offset, const OnPiece& on_piece) const;

 private:
  std::string file_url(const std::string& commit, const std::string& name) const;
  std::unique_ptr<Curl> prepare(const std::string& url) const;
  // Follows redirects, for as long as `send` returns false. It is to perform the request that it is given.
  void follow(std::string url, const std::string& subject, const std::function<bool(Curl&)>& send) const;
  [[noreturn]] void refuse_status(const Curl& curl, const std::string& subject) const;

  std::string repository_;
  std::string endpoint_;
  std::string token_;
};

// Repeats `attempt` after a PassingHubError, a few times and after ever longer pauses. The count starts afresh
// whenever `progress` has reached a new height.
void keep_trying(const std::function<void()>& attempt, const std::function<uint64_t()>& progress = {});

}  // namespace tf::core
