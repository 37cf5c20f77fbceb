#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "host/http/request.h"

namespace tf::http {

// A new connection. Its descriptor is the taker's to close.
struct Arrival {
  int descriptor = -1;  // or -1, and errno says why
  Peer peer;
};

// A listening socket. It is opened before the models load, so that a taken address fails at once; early clients
// wait in its backlog. The factories throw with the cause.
class Listener {
 public:
  // Port 0 picks a free one.
  static std::unique_ptr<Listener> tcp(const std::string& host, uint16_t port);
  // For its owner only. Replaces a socket file that nothing listens on, and no other file.
  static std::unique_ptr<Listener> unix_socket(const std::string& path);

  Listener(const Listener&) = delete;
  Listener& operator=(const Listener&) = delete;
  ~Listener();

  int descriptor() const { return descriptor_; }
  bool is_tcp() const { return path_.empty(); }
  // "http://127.0.0.1:8080" or "unix:PATH".
  std::string url() const;
  // Whether only this machine can reach it.
  bool is_local() const;

  // Does not wait.
  Arrival accept() const;

 private:
  explicit Listener(int family);

  int descriptor_;
  std::string path_;  // a file of ours, to remove
};

}  // namespace tf::http
