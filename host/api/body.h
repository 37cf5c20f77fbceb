// A request's body and its size. Only images and videos may fill a large one: text and other JSON take many times their
// size to parse, render and tokenize.
#pragma once

#include <boost/json/value.hpp>

#include "host/generation/request/request.h"
#include "host/http/exchange.h"

namespace tf::host {

// Whether it has much text, as far as can be told without parsing it.
bool looks_large(const http::Request& request);
// The same for certain, once the prompt is read from `bytes` of JSON. Throws StatusError if the text is past its limit.
bool is_large(size_t bytes, const Prompt& prompt);

struct Body {
  boost::json::value value;
  size_t bytes = 0;  // as text
  bool looked_large = false;
};

// Frees the body's text, since a request may wait long, and counts the result among what the exchange holds. Throws
// InputError, or StatusError past a limit.
Body parse_body(http::Exchange& exchange);

}  // namespace tf::host
