#include "core/serving/cache/cache_key.h"

#include <algorithm>
#include <random>

namespace tf::core {
namespace {

// The standard fixes what seed_seq and mt19937 give, so keys on disk hold for any build.
std::mt19937 bits_of(std::string_view identity) {
  std::seed_seq seed(identity.begin(), identity.end());
  return std::mt19937(seed);
}

}  // namespace

// A caller chooses only an id's low bits. A state has 16 tokens or more, whose high bits would all have to agree.
std::vector<int32_t> cache_key(std::span<const int32_t> tokens, const RowRuns& runs, std::string_view scope) {
  std::vector<int32_t> key(tokens.begin(), tokens.end());
  for (const RowRun& run : runs) {
    std::mt19937 draw = bits_of(run.identity);
    std::generate_n(key.begin() + run.position, run.count, [&] { return -1 - static_cast<int32_t>(draw() >> 1); });
  }
  if (scope.empty()) return key;
  std::mt19937 draw = bits_of(scope);
  for (int32_t& id : key) id ^= static_cast<int32_t>(draw());
  return key;
}

}  // namespace tf::core
