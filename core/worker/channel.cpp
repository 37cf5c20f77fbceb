#include "core/worker/channel.h"

#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cerrno>

#include "core/util/memory.h"

namespace tf::core {

void Channel::send(Subject subject, uint64_t id, std::string_view body) {
  const Header header{subject, id, body.size()};
  std::string_view head(reinterpret_cast<const char*>(&header), sizeof(header));
  const std::lock_guard lock(sending_);
  while (!head.empty() || !body.empty()) {
    std::array<iovec, 2> parts{
        {{const_cast<char*>(head.data()), head.size()}, {const_cast<char*>(body.data()), body.size()}}};
    msghdr message{};
    message.msg_iov = parts.data();
    message.msg_iovlen = parts.size();
    const ssize_t count = sendmsg(socket_.get(), &message, MSG_NOSIGNAL);
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) return shut_down();
    const size_t of_head = std::min<size_t>(count, head.size());
    head.remove_prefix(of_head);
    body.remove_prefix(count - of_head);
  }
}

void Channel::shut_down() const { shutdown(socket_.get(), SHUT_RDWR); }

std::optional<Message> Channel::receive() {
  if (!fill(reinterpret_cast<char*>(&header_), sizeof(header_), header_done_)) return std::nullopt;
  if (!incoming_) {
    Message message{header_.subject, header_.id, std::nullopt};
    if (!unless_out_of_memory([&] { message.body.emplace(header_.bytes, '\0'); }) && message.id == 0) {
      throw std::bad_alloc();
    }
    incoming_ = std::move(message);
  }
  if (!fill(incoming_->body ? incoming_->body->data() : nullptr, header_.bytes, body_done_)) return std::nullopt;
  header_done_ = body_done_ = 0;
  return std::exchange(incoming_, std::nullopt);
}

bool Channel::fill(char* to, uint64_t size, uint64_t& done) {
  std::array<char, 4096> waste;
  while (done < size) {
    const ssize_t count = to != nullptr
                              ? recv(socket_.get(), to + done, size - done, MSG_DONTWAIT)
                              : recv(socket_.get(), waste.data(), std::min(size - done, waste.size()), MSG_DONTWAIT);
    if (count <= 0) {
      is_closed_ |= count == 0 || (errno != EAGAIN && errno != EINTR);
      return false;
    }
    done += count;
  }
  return true;
}

}  // namespace tf::core
