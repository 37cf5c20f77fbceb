#include "host/http/exchange.h"

#include <charconv>
#include <utility>

#include "core/util/memory.h"
#include "host/http/connection.h"
#include "host/http/content_coding.h"
#include "host/http/mailbox.h"
#include "host/http/request_reader.h"

namespace tf::http {

Exchange::Exchange(Request request, std::weak_ptr<Connection> connection, std::shared_ptr<Mailbox> mailbox,
                   HeldBytes::Total held_bytes)
    : request_(std::move(request)),
      held_(std::move(held_bytes), request_.body.size()),
      connection_(std::move(connection)),
      mailbox_(std::move(mailbox)) {}

Exchange::~Exchange() {
  const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - arrival_;
  core::unless_out_of_memory([&] {
    if (end_hook_) end_hook_(request_, {status_, answered_, taken.count(), std::move(notes_)});
  });
  core::unless_out_of_memory([&] { write({}, Then::kClose); });
}

bool Exchange::unpack_body(size_t most_bytes) {
  const Coding coding = coding_named(request_.header("content-encoding"));
  if (coding == Coding::kNone || request_.body.empty()) return true;
  std::string body;
  const bool is_whole = unpack(coding, request_.body, [&](std::string_view piece) {
    if (body.size() + piece.size() > most_bytes) return false;
    held_.set(request_.body.size() + body.append(piece).size());
    held_.check_room();
    return true;
  });
  if (is_whole) request_.body = std::move(body);
  held_.set(request_.body.size());
  return is_whole;
}

void Exchange::send(const Response& response) {
  std::string bytes = head(response.status, response.content_type) + response.extra_headers;
  if (response.status == 429 || response.status == 503) bytes += "Retry-After: 1\r\n";
  bytes += "Content-Length: " + std::to_string(response.body.size()) + "\r\n\r\n";
  if (request_.method != "HEAD") bytes += response.body;
  write(std::move(bytes), ending());
}

void Exchange::open_events(const std::string& keep_alive) {
  // Without the second header nginx holds events back.
  write(head(200, "text/event-stream; charset=utf-8") + "Cache-Control: no-cache\r\nX-Accel-Buffering: no\r\n" +
            (request_.takes_chunks ? "Transfer-Encoding: chunked\r\n\r\n" : "\r\n"),
        Then::kMore);
  post([weak = connection_, bytes = framed(keep_alive)]() mutable {
    if (const auto connection = weak.lock()) connection->set_keep_alive(std::move(bytes));
  });
}

void Exchange::send_event(std::string_view data) {
  write(framed(std::string("data: ").append(data).append("\n\n")), Then::kMore);
}

void Exchange::send_event(std::string_view name, std::string_view data) {
  write(framed(std::string("event: ").append(name).append("\ndata: ").append(data).append("\n\n")), Then::kMore);
}

void Exchange::close_events() { write(framed({}), ending()); }

void Exchange::post(std::function<void()> task) {
  mailbox_->post([weak = connection_, task = std::move(task)] {
    if (core::unless_out_of_memory(task)) return;
    if (const auto connection = weak.lock()) connection->close();
  });
}

void Exchange::on_disconnect(std::function<void()> hook) {
  std::unique_lock lock(mutex_);
  if (!disconnected_) {
    disconnect_hook_ = std::move(hook);
    return;
  }
  lock.unlock();
  hook();
}

void Exchange::disconnect() {
  std::unique_lock lock(mutex_);
  disconnected_ = true;
  const auto hook = std::exchange(disconnect_hook_, nullptr);
  lock.unlock();
  if (hook) hook();
}

void Exchange::note(std::string_view text) {
  const std::lock_guard lock(mutex_);
  notes_.append(" ").append(text);
}

std::string Exchange::head(int status, std::string_view content_type) {
  status_ = status;
  return "HTTP/1.1 " + std::to_string(status) + " " + reason_phrase(status) +
         "\r\nContent-Type: " + std::string(content_type) +
         (request_.keep_alive ? "\r\n" : "\r\nConnection: close\r\n") + headers_;
}

std::string Exchange::framed(std::string bytes) const {
  if (!request_.takes_chunks) return bytes;
  char digits[16];
  char* end = std::to_chars(std::begin(digits), std::end(digits), bytes.size(), 16).ptr;
  return std::string(digits, end) + "\r\n" + bytes + "\r\n";
}

void Exchange::write(std::string bytes, Then then) {
  if (answered_) return;
  answered_ = then != Then::kMore;
  try {
    post([weak = connection_, bytes = std::move(bytes), then]() mutable {
      const auto connection = weak.lock();
      if (!connection) return;
      connection->write(std::move(bytes));
      if (then != Then::kMore) connection->end_response(then == Then::kNextRequest);
    });
  } catch (const std::bad_alloc&) {
    answered_ = false;
    throw;
  }
}

}  // namespace tf::http
