#pragma once

#include <cstdint>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "core/util/descriptor.h"

namespace tf::core {

// protocol.h has each one's body.
enum class Subject : uint64_t {
  // To the worker.
  kLoad,
  kReplies,
  kNextTurn,
  kTowerJob,
  kEncode,
  kDecode,
  kReplace,
  kCancel,
  kStop,
  // To the server. An answer or a failure has the id of the message that it is for.
  kProgress,
  kAnswer,
  kFailure,
};

struct Message {
  Subject subject = Subject::kStop;
  uint64_t id = 0;
  std::optional<std::string> body;  // nothing if there was no memory for it
};

// One end of the socket between a server and its worker.
class Channel {
 public:
  explicit Channel(Descriptor socket) : socket_(std::move(socket)) {}

  int descriptor() const { return socket_.get(); }

  // From any thread. It waits for the other end to read, and does nothing once that has gone.
  void send(Subject subject, uint64_t id, std::string_view body);
  // Ends every wait to send.
  void shut_down() const;

  // From one thread, and never waits: nothing until a whole message has come. One with no id is never left without its
  // body; this throws std::bad_alloc instead, and may be called again.
  std::optional<Message> receive();
  bool is_closed() const { return is_closed_; }

 private:
  struct Header {
    Subject subject;
    uint64_t id;
    uint64_t bytes;
  };

  // True once `done` has reached `size`. With no `to`, the bytes are dropped.
  bool fill(char* to, uint64_t size, uint64_t& done);

  Descriptor socket_;
  std::mutex sending_;
  bool is_closed_ = false;
  Header header_{};
  uint64_t header_done_ = 0;
  std::optional<Message> incoming_;
  uint64_t body_done_ = 0;
};

}  // namespace tf::core
