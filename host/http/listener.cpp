#include "host/http/listener.h"

#include <netdb.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <cerrno>
#include <stdexcept>
#include <system_error>
#include <utility>

namespace tf::http {
namespace {

std::runtime_error cannot_listen(const std::string& where, const std::string& why) {
  return std::runtime_error("cannot listen on " + where + ": " + why);
}

std::string describe(int error) { return std::generic_category().message(error); }

struct Address {
  sockaddr_storage storage{};
  socklen_t size = sizeof storage;

  static Address of_socket(int descriptor) {
    Address address;
    getsockname(descriptor, address.generic(), &address.size);
    return address;
  }

  sockaddr* generic() { return reinterpret_cast<sockaddr*>(&storage); }

  // Host and port, in digits.
  std::pair<std::string, std::string> text() {
    char host[NI_MAXHOST] = "";
    char port[NI_MAXSERV] = "";
    getnameinfo(generic(), size, host, sizeof host, port, sizeof port, NI_NUMERICHOST | NI_NUMERICSERV);
    return {host, port};
  }
};

bool is_loopback(const std::string& host) {
  return host == "::1" || host.starts_with("127.") || host.starts_with("::ffff:127.");
}

}  // namespace

Listener::Listener(int family) : descriptor_(socket(family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0)) {}

Listener::~Listener() {
  if (!path_.empty()) unlink(path_.c_str());
  if (descriptor_ >= 0) close(descriptor_);
}

std::unique_ptr<Listener> Listener::tcp(const std::string& host, uint16_t port) {
  const std::string where = host + " port " + std::to_string(port);
  addrinfo hints{};
  hints.ai_socktype = SOCK_STREAM;
  addrinfo* found = nullptr;
  if (const int error = getaddrinfo(host.c_str(), std::to_string(port).c_str(), &hints, &found)) {
    throw cannot_listen(where, gai_strerror(error));
  }
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> addresses(found, freeaddrinfo);

  int error = 0;
  for (const addrinfo* address = found; address != nullptr && error != EADDRINUSE; address = address->ai_next) {
    std::unique_ptr<Listener> listener(new Listener(address->ai_family));
    const int fd = listener->descriptor_;
    const int on = 1;
    if (fd >= 0 && setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) == 0 &&
        bind(fd, address->ai_addr, address->ai_addrlen) == 0 && listen(fd, SOMAXCONN) == 0) {
      return listener;
    }
    error = errno;
  }
  throw cannot_listen(where, describe(error));
}

std::unique_ptr<Listener> Listener::unix_socket(const std::string& path) {
  sockaddr_un address{};
  address.sun_family = AF_UNIX;
  if (path.size() >= sizeof address.sun_path) {
    throw cannot_listen(path, "a socket's path must be under " + std::to_string(sizeof address.sun_path) + " bytes");
  }
  path.copy(address.sun_path, path.size());
  const auto* generic = reinterpret_cast<const sockaddr*>(&address);

  if (struct stat file{}; lstat(path.c_str(), &file) == 0) {
    if (!S_ISSOCK(file.st_mode)) throw cannot_listen(path, "the file exists and is not a socket");
    const Listener probe(AF_UNIX);
    if (connect(probe.descriptor_, generic, sizeof address) == 0) {
      throw cannot_listen(path, "another program is listening there");
    }
    if (errno != ECONNREFUSED || unlink(path.c_str()) != 0) throw cannot_listen(path, describe(errno));
  }

  std::unique_ptr<Listener> listener(new Listener(AF_UNIX));
  const int fd = listener->descriptor_;
  if (fd < 0 || bind(fd, generic, sizeof address) != 0) throw cannot_listen(path, describe(errno));
  listener->path_ = path;
  // No one can connect before `listen`, so the mode is in force from the first client on.
  if (chmod(path.c_str(), S_IRUSR | S_IWUSR) != 0 || listen(fd, SOMAXCONN) != 0) {
    throw cannot_listen(path, describe(errno));
  }
  return listener;
}

std::string Listener::url() const {
  if (!is_tcp()) return "unix:" + path_;
  const auto [host, port] = Address::of_socket(descriptor_).text();
  const bool bracket = host.find(':') != std::string::npos;
  return (bracket ? "http://[" : "http://") + host + (bracket ? "]:" : ":") + port;
}

bool Listener::is_local() const { return !is_tcp() || is_loopback(Address::of_socket(descriptor_).text().first); }

Arrival Listener::accept() const {
  Address address;
  const int descriptor = accept4(descriptor_, address.generic(), &address.size, SOCK_CLOEXEC | SOCK_NONBLOCK);
  if (descriptor < 0) return {};
  if (!is_tcp()) return {descriptor, {"unix", true}};
  const std::string host = address.text().first;
  return {descriptor, {host, is_loopback(host)}};
}

}  // namespace tf::http
