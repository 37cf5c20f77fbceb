#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "host/bench/stream.h"

namespace tf::bench {

// A figure that a run may not be able to give.
using Figure = std::optional<double>;

// Of the figures that exist.
Figure median(const std::vector<Figure>& figures);
// Nothing, unless both exist and the denominator is positive.
Figure ratio(Figure numerator, Figure denominator);

// Tokens a second, for streams that ran together. The clock starts at a first token, so that token is not counted.
struct Rates {
  Figure per_stream;  // the median stream's
  Figure aggregate;   // from the earliest first token to the latest last one
  Figure steady;      // while all the streams were live
  Figure seconds;     // the aggregate's span
  Figure time_to_first_token;
  int errors = 0;         // left out of the rates,
  int short_replies = 0;  // as are replies that came in too few chunks to be timed
};

Rates measure(std::span<const StreamResult> streams);

enum class Verdict : uint8_t { kEqual, kUnequal, kFailed };

// Whether two runs gave the same tokens. An error or a missing hash never counts as equal.
Verdict compare(const StreamResult& one, const StreamResult& other);

}  // namespace tf::bench
