#include "core/worker/channel.h"

#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>

#include "core/util/bytes.h"
#include "core/util/memory.h"

namespace tf::core {
namespace {

// Room for one descriptor beside a message's bytes.
struct Control {
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> bytes{};

  void give_to(msghdr& message) {
    message.msg_control = bytes.data();
    message.msg_controllen = bytes.size();
  }
};

template <typename T>
std::string_view view_of(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof(value)};
}

}  // namespace

void Channel::send(Subject subject, uint64_t id, const wire::Packet& body) {
  std::optional<SharedBytes> bulk;
  // One with no id could not be refused by a reader that has no descriptor left.
  if (id != 0 && body.bytes.size() >= kMiB) unless_out_of_memory([&] { bulk.emplace(body.bytes.size()); });
  if (bulk && !bulk->file().is_open()) bulk.reset();
  if (bulk) body.bytes.copy(bulk->data(), body.bytes.size());
  const std::string_view bytes = bulk ? std::string_view() : body.bytes;
  const Header header{subject, id, bytes.size(), body.attachments.size() + (bulk ? 1 : 0)};
  const auto attach = [this](const SharedBytes& shared) {
    write(view_of(uint64_t{shared.view().size()}), {}, &shared.file());
  };
  const std::lock_guard lock(sending_);
  write(view_of(header), bytes);
  for (const wire::Attachment& attachment : body.attachments) attach(*attachment);
  if (bulk) attach(*bulk);
}

void Channel::write(std::string_view head, std::string_view tail, const Descriptor* file) {
  while (!head.empty() || !tail.empty()) {
    std::array<iovec, 2> parts{
        {{const_cast<char*>(head.data()), head.size()}, {const_cast<char*>(tail.data()), tail.size()}}};
    msghdr message{};
    message.msg_iov = parts.data();
    message.msg_iovlen = parts.size();
    Control control;
    if (file != nullptr) {
      control.give_to(message);
      cmsghdr* rights = CMSG_FIRSTHDR(&message);
      rights->cmsg_len = CMSG_LEN(sizeof(int));
      rights->cmsg_level = SOL_SOCKET;
      rights->cmsg_type = SCM_RIGHTS;
      const int number = file->get();
      std::memcpy(CMSG_DATA(rights), &number, sizeof(number));
    }
    const ssize_t count = sendmsg(socket_.get(), &message, MSG_NOSIGNAL);
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) return shut_down();
    const size_t of_head = std::min<size_t>(count, head.size());
    head.remove_prefix(of_head);
    tail.remove_prefix(count - of_head);
    file = nullptr;
  }
}

void Channel::shut_down() const { shutdown(socket_.get(), SHUT_RDWR); }

template <typename Allocate>
void Channel::unless_dropped(const Allocate& allocate) {
  if (unless_out_of_memory(allocate)) return;
  if (header_.id == 0) throw std::bad_alloc();
  incoming_->body.reset();
}

std::optional<Message> Channel::receive() {
  if (!fill(reinterpret_cast<char*>(&header_), sizeof(header_), header_done_)) return std::nullopt;
  if (!incoming_) incoming_ = Message{header_.subject, header_.id, wire::Packet{}};
  std::optional<wire::Packet>& body = incoming_->body;
  if (body) unless_dropped([&] { body->bytes.resize(header_.bytes); });
  if (!fill(body ? body->bytes.data() : nullptr, header_.bytes, body_done_)) return std::nullopt;
  for (; attachments_done_ < header_.attachments; ++attachments_done_) {
    if (!fill(reinterpret_cast<char*>(&file_size_), sizeof(file_size_), file_size_done_)) return std::nullopt;
    if (!file_.is_open()) body.reset();  // this process had no descriptor left
    if (body) unless_dropped([&] { body->attachments.push_back(std::make_shared<SharedBytes>(file_, file_size_)); });
    file_ = Descriptor();
    file_size_done_ = 0;
  }
  if (body && body->bytes.empty() && !body->attachments.empty()) body->mapped = body->attachments.back()->view();
  header_done_ = body_done_ = attachments_done_ = 0;
  return std::exchange(incoming_, std::nullopt);
}

bool Channel::fill(char* to, uint64_t size, uint64_t& done) {
  std::array<char, 4096> waste;
  while (done < size) {
    iovec part{waste.data(), std::min(size - done, waste.size())};
    if (to != nullptr) part = {to + done, size - done};
    msghdr message{};
    message.msg_iov = &part;
    message.msg_iovlen = 1;
    Control control;
    control.give_to(message);
    const ssize_t count = recvmsg(socket_.get(), &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
    if (count <= 0) {
      is_closed_ |= count == 0 || (errno != EAGAIN && errno != EINTR);
      return false;
    }
    if (const cmsghdr* rights = CMSG_FIRSTHDR(&message); rights != nullptr && rights->cmsg_len > CMSG_LEN(0)) {
      int number = -1;
      std::memcpy(&number, CMSG_DATA(rights), sizeof(number));
      file_ = Descriptor(number);
    }
    done += count;
  }
  return true;
}

}  // namespace tf::core
