#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <vector>

#include "host/gate/access.h"
#include "host/gate/request_log.h"
#include "host/http/handler.h"
#include "host/served_models/served_models.h"

namespace tf::host {

class Api;

// What stands before the API: access, the queue's limit, the log, and the operator's own routes.
class Gate final : public http::Handler {
 public:
  Gate(Api& api, const ServedModels& models, Access access, uint32_t max_queue);

  std::optional<http::Response> screen(const http::Request& head) const override;
  http::Response refusal(const http::Request& head, const http::StatusError& error) const override;
  void observe(http::Exchange& exchange) override;
  void handle(const std::shared_ptr<http::Exchange>& exchange) override;
  std::string fault() override;

 private:
  std::optional<http::Response> own_route(const http::Request& request) const;
  bool admit(const std::shared_ptr<http::Exchange>& exchange);

  Api& api_;
  const ServedModels& models_;
  const Access access_;
  const std::shared_ptr<RequestLog> log_ = std::make_shared<RequestLog>();  // exchanges may outlive the gate
  const size_t most_open_;
  const size_t share_;  // what a key may have open even when the others have filled the queue
  std::string fault_;

  std::mutex mutex_;
  std::vector<std::weak_ptr<http::Exchange>> open_;  // those that want a model
};

}  // namespace tf::host
