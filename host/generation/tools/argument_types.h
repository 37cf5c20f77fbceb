#pragma once

#include <boost/json/fwd.hpp>
#include <optional>
#include <string>
#include <string_view>

namespace tf::host {

// A client can still send such a value back inside a request.
inline constexpr size_t kMostJsonDepth = 64;

// JSON's word for True, False and None, which chat templates print and models therefore write; other text as it is.
std::string_view as_json_literal(std::string_view text);

// Nothing if it is not JSON, or nests more deeply than that.
std::optional<boost::json::value> parse_models_json(std::string_view text);

// The JSON for the argument `key`, which a model wrote as bare text. `parameters` is its tool's schema, and may be
// anything. Text that is of none of the types which the schema allows becomes a string, for the client to judge.
std::string typed_argument(const boost::json::value& parameters, std::string_view key, std::string_view text);

}  // namespace tf::host
