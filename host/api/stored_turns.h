#pragma once

#include <memory>

#include "host/api/body.h"
#include "host/api/response_store.h"
#include "host/api/responses.h"
#include "host/http/exchange.h"

namespace tf::host {

// Puts the items up to `previous_response_id` into the body as `previous_items`, and each item that `input` refers to
// in the place of its reference; both count among the body's bytes. Returns what stores the response, which is empty
// with "store": false. Throws InputError, or StatusError past a limit.
KeepResponse recall_turns(const std::shared_ptr<ResponseStore>& store, http::Exchange& exchange, Body& body);

}  // namespace tf::host
