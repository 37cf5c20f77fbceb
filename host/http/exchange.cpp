#include "host/http/exchange.h"

#include <charconv>
#include <utility>

#include "host/http/connection.h"
#include "host/http/mailbox.h"
#include "host/http/request_reader.h"

namespace tf::http {
namespace {

std::string as_chunk(const std::string& bytes) {
  char digits[16];
  char* end = std::to_chars(std::begin(digits), std::end(digits), bytes.size(), 16).ptr;
  return std::string(digits, end) + "\r\n" + bytes + "\r\n";
}

}  // namespace

Exchange::Exchange(Request request, std::weak_ptr<Connection> connection, std::shared_ptr<Mailbox> mailbox)
    : request_(std::move(request)), connection_(std::move(connection)), mailbox_(std::move(mailbox)) {}

Exchange::~Exchange() {
  if (!answered_) write({}, Then::kClose);
}

void Exchange::send(const Response& response) {
  std::string bytes = head(response.status, response.content_type) + response.extra_headers +
                      "Content-Length: " + std::to_string(response.body.size()) + "\r\n\r\n";
  if (request_.method != "HEAD") bytes += response.body;
  write(std::move(bytes), ending());
}

void Exchange::open_events() {
  write(head(200, "text/event-stream; charset=utf-8") + "Cache-Control: no-cache\r\n" +
            (request_.takes_chunks ? "Transfer-Encoding: chunked\r\n\r\n" : "\r\n"),
        Then::kMore);
}

void Exchange::send_event(std::string_view data) {
  const std::string event = std::string("data: ").append(data).append("\n\n");
  write(request_.takes_chunks ? as_chunk(event) : event, Then::kMore);
}

void Exchange::close_events() { write(request_.takes_chunks ? as_chunk({}) : "", ending()); }

void Exchange::post(std::function<void()> task) { mailbox_->post(std::move(task)); }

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

std::string Exchange::head(int status, std::string_view content_type) const {
  return "HTTP/1.1 " + std::to_string(status) + " " + reason_phrase(status) +
         "\r\nContent-Type: " + std::string(content_type) +
         (request_.keep_alive ? "\r\n" : "\r\nConnection: close\r\n");
}

void Exchange::write(std::string bytes, Then then) {
  if (answered_) return;
  answered_ = then != Then::kMore;
  post([weak = connection_, bytes = std::move(bytes), then]() mutable {
    const auto connection = weak.lock();
    if (!connection) return;
    connection->write(std::move(bytes));
    if (then != Then::kMore) connection->end_response(then == Then::kNextRequest);
  });
}

}  // namespace tf::http
