#pragma once

#include <string>

namespace tf::sdk::records {

// A kernel's name with its template arguments, but with no namespace, return type or parameters: "scan<Half, 2>".
std::string plain_name(const std::string& symbol);

}  // namespace tf::sdk::records
