#pragma once

#include <cstdint>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "core/util/descriptor.h"
#include "core/util/shared_bytes.h"
#include "core/util/wire.h"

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
  std::optional<wire::Packet> body;  // nothing if there was no memory for it
};

// One end of the socket between a server and its worker. Every reply's tokens wait behind what is in it, so whatever is
// large goes in shared memory.
class Channel {
 public:
  explicit Channel(Descriptor socket) : socket_(std::move(socket)) {}

  int descriptor() const { return socket_.get(); }

  // From any thread. It waits for the other end to read, and does nothing once that has gone.
  void send(Subject subject, uint64_t id, const wire::Packet& body);
  // Ends every wait to send.
  void shut_down() const;

  // From one thread, and never waits: nothing until a whole message has come. One with no id is not dropped for lack of
  // memory; this throws std::bad_alloc instead, and may be called again.
  std::optional<Message> receive();
  bool is_closed() const { return is_closed_; }

 private:
  struct Header {
    Subject subject;
    uint64_t id;
    uint64_t bytes;        // 0 if they are the last attachment
    uint64_t attachments;  // after the bytes: each one's size, with its descriptor
  };

  void write(std::string_view head, std::string_view tail, const Descriptor* file = nullptr);
  // True once `done` has reached `size`. With no `to`, the bytes are dropped. A descriptor goes to `file_`.
  bool fill(char* to, uint64_t size, uint64_t& done);
  // Runs `allocate`, and drops the incoming body if that fails.
  template <typename Allocate>
  void unless_dropped(const Allocate& allocate);

  Descriptor socket_;
  std::mutex sending_;
  bool is_closed_ = false;
  Header header_{};
  uint64_t header_done_ = 0;
  std::optional<Message> incoming_;
  uint64_t body_done_ = 0;
  uint64_t attachments_done_ = 0;
  Descriptor file_;
  uint64_t file_size_ = 0;
  uint64_t file_size_done_ = 0;
};

// Bytes without a descriptor are copied into the message.
template <>
struct wire::Codec<wire::Attachment> {
  static void put(Writer& out, const Attachment& shared) {
    if (!out.put_shared(shared.get())) return;
    out.put(shared->file().is_open());
    shared->file().is_open() ? out.attach(shared) : out.put(shared->view());
  }
  static void get(Reader& in, Attachment& shared) {
    shared = in.get_shared<SharedBytes>([&]() -> Attachment {
      if (in.next<bool>()) return in.get_attachment();
      return std::make_shared<SharedBytes>(in.next<std::string_view>());
    });
  }
};

}  // namespace tf::core
