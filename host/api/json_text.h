#pragma once

#include <boost/json/value.hpp>
#include <string>
#include <string_view>

namespace tf::host {

// Takes a byte-order mark, UTF-16, and half of a surrogate pair, which becomes U+FFFD.
// Throws InputError, which calls the text `what` and says where it goes wrong.
boost::json::value parse_json(std::string_view text, std::string_view what);

// One line of valid UTF-8, with numbers as people write them: 0.95 where Boost.JSON gives 9.5E-1.
std::string to_json_text(const boost::json::value& value);

// A stand-in that `to_json_text` writes as it would `value`. It takes a fraction of the memory, and no more time.
boost::json::value prewritten(const boost::json::value& value);

}  // namespace tf::host
