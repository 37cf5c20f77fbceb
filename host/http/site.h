#pragma once

#include <uv.h>

#include <atomic>
#include <memory>
#include <unordered_set>

#include "host/http/handler.h"
#include "host/http/held_bytes.h"
#include "host/http/limits.h"
#include "host/http/mailbox.h"

namespace tf::http {

// What a server shares with its connections, on the loop's thread.
struct Site {
  uv_loop_t* loop;
  Handler& handler;
  Limits limits;
  std::shared_ptr<Mailbox> mailbox = nullptr;
  HeldBytes::Total held_bytes = std::make_shared<std::atomic<size_t>>(0);
  std::unordered_set<Connection*> connections = {};
  size_t surplus = 0;  // of those, the ones that came over the limit and are kept only to be told so
  bool is_draining = false;
};

}  // namespace tf::http
