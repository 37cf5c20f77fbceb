// Reading one schema object. All but `keyword_fault` take one in which that has found nothing wrong.
#pragma once

#include <boost/json/fwd.hpp>
#include <cstdint>
#include <string>
#include <string_view>

namespace tf::core::grammar {

namespace json = boost::json;

// Sets of JSON types.
using Types = uint32_t;
inline constexpr Types kNull = 1;
inline constexpr Types kBoolean = 2;
inline constexpr Types kInteger = 4;
inline constexpr Types kFraction = 8;
inline constexpr Types kString = 16;
inline constexpr Types kArray = 32;
inline constexpr Types kObject = 64;
inline constexpr Types kAnyType = 127;

// Empty if the keyword is supported and its value well formed, or if it is an annotation.
std::string keyword_fault(std::string_view keyword, const json::value& value);

// Null if it is absent, or null where that is no value.
const json::value* find(const json::object& schema, std::string_view keyword);
// Whether it asks anything of a value, besides through $ref, allOf, anyOf and oneOf.
bool constrains(const json::object& schema);

Types type_of(const json::value& value);
// By its `type`.
Types stated_types(const json::object& schema);
// Those that its other keywords are about.
Types implied_types(const json::object& schema);

}  // namespace tf::core::grammar
