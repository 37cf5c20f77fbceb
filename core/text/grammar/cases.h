#pragma once

#include <boost/json/value.hpp>
#include <deque>
#include <map>
#include <optional>
#include <string_view>
#include <vector>

#include "core/text/grammar/budget.h"
#include "core/text/grammar/keywords.h"

namespace tf::core::grammar {

// All of them must hold.
using Schemas = std::vector<const json::value*>;
// One way to satisfy some schemas: the own keywords of all these objects hold.
using Case = std::vector<const json::object*>;

// Every part's value for the keyword.
Schemas find_all(const Case& parts, std::string_view keyword);
// The largest of a count such as minItems, and the smallest of one such as maxItems.
uint32_t least_count(const Case& parts, std::string_view keyword);
uint32_t most_count(const Case& parts, std::string_view keyword);
// The types worth writing. With no `type`, those are the ones that its keywords are about.
Types written_types(const Case& parts);

// In steps of the budget: what it takes to go through a value, and through the keywords of a case.
size_t size_of(const json::value& value);
size_t weight_of(const Case& parts);

// Turns $ref, allOf, anyOf and oneOf into lists of cases. Its methods throw InputError.
class Cases {
 public:
  Cases(const json::value& root, Budget& budget) : root_(root), budget_(budget) {}

  // A value that fits any of these satisfies the schemas.
  std::vector<Case> of(const Schemas& schemas);
  // Those that every enum and const lists; nothing if there is none.
  std::optional<Schemas> listed_values(const Case& parts);

  // For a schema that the compiler makes up.
  const json::value& keep(json::value schema);
  // Names the keyword whose value this is, and its place.
  [[noreturn]] void refuse(const json::value& keyword, std::string_view fault) const;

 private:
  struct Way {
    Case parts;
    Schemas one_ofs;  // and then the branch that it takes, for each
  };

  std::vector<Way> ways_of_all(const Schemas& schemas, int depth);
  const std::vector<Way>& ways_of(const json::value& schema, int depth);
  std::vector<Way> ways_of_object(const json::object& schema, int depth);
  std::vector<Way> product(const std::vector<Way>& left, const std::vector<Way>& right);
  const json::value& resolve(const json::value& reference) const;

  // Narrows `own` until none of its values fits `other`; false if it finds no way.
  bool set_apart(Case& own, const Case& other);
  Types common_types(const Case& own, const Case& other);
  bool exclude_each_other(const Schemas& own, const Schemas& other);

  const json::value& root_;
  Budget& budget_;
  std::map<const json::value*, std::vector<Way>> ways_;
  std::deque<json::value> kept_;
};

}  // namespace tf::core::grammar
