// Values as models write them: in JSON, or as Python prints them.
#pragma once

#include <boost/json/fwd.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tf::host {

// A client can still send such a value back inside a request.
inline constexpr size_t kMostJsonDepth = 64;

struct Member {
  std::string key;
  std::string json;
};
using Members = std::vector<Member>;

// JSON's word for True, False and None, which chat templates print and models therefore write; other text as it is.
std::string_view as_json_literal(std::string_view text);

// Nothing if it is not JSON, or nests more deeply than that.
std::optional<boost::json::value> parse_models_json(std::string_view text);

// The JSON for a value in either language, with the digits as written. Strings may hold line breaks, and a last comma
// may be spare. Nothing if it is malformed, or gives a key twice.
std::optional<std::string> literal_as_json(std::string_view text);
// The same for an object.
std::optional<Members> read_members(std::string_view text);

std::string as_json_object(const Members& members);

}  // namespace tf::host
