#pragma once

#include <boost/json/value.hpp>
#include <memory>

#include "host/api/response_store.h"
#include "host/api/responses.h"
#include "host/http/exchange.h"

namespace tf::host {

// What a request to the Responses API takes from the store, and how it adds to it.
struct StoredTurns {
  size_t recalled_bytes = 0;
  KeepResponse keep;  // empty with "store": false
};

// Puts the items up to `previous_response_id` into the body as `previous_items`, and each item that `input` refers to
// in the place of its reference. Throws InputError, or StatusError past a limit.
StoredTurns recall_turns(const std::shared_ptr<ResponseStore>& store, http::Exchange& exchange,
                         boost::json::value& body);

}  // namespace tf::host
