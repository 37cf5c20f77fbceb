#include "host/bench/table.h"

#include <fmt/format.h>

#include <string_view>

#include "host/bench/lookup.h"

namespace tf::bench {
namespace {

struct Column {
  std::string_view field;
  std::string_view title;
  int decimals = 0;
  double scale = 1;
};

constexpr Column kColumns[] = {
    {"prompt", "prompt"},
    {"sampling", "sampling"},
    {"streams", "streams"},
    {"length", "cold prompt"},
    {"chat_length", "next turn of"},
    {"prompt_tokens", "tokens"},
    {"cached_tokens", "cached"},
    {"stream_tokens_per_second", "each tok/s", 1},
    {"total_tokens_per_second", "total tok/s", 1},
    {"steady_tokens_per_second", "steady tok/s", 1},
    {"time_to_first_token", "first token s", 3},
    {"slowest_time_to_first_token", "slowest s", 3},
    {"first_turn_seconds", "first turn s", 3},
    {"prompt_tokens_per_second", "prompt tok/s"},
    {"prefill_seconds", "server prefill s", 3},
    {"prefill_tokens_per_second", "server tok/s"},
    {"rows_per_round", "rows/round", 1},
    {"drafted", "drafted"},
    {"accepted", "accepted"},
    {"round_seconds", "round ms", 2, 1e3},
    {"drafter_seconds", "drafter ms", 2, 1e3},
    {"bytes_per_round", "GB/round", 3, 1e-9},
    {"bandwidth_share", "% bandwidth", 1, 100},
    {"distinct_experts", "experts", 1},
    {"expected_experts", "expected", 1},
    {"routing", "routing"},
    {"errors", "errors"},
    {"short_replies", "short"},
    {"alone", "equal alone"},
    {"serial", "equal serial"},
};

std::string format_cell(const boost::json::value& value, const Column& column) {
  if (value.is_string()) return std::string(value.get_string());
  if (value.is_number()) return fmt::format("{:.{}f}", value.to_number<double>() * column.scale, column.decimals);
  if (!value.is_object()) return "-";
  const auto count = [&](const char* verdict) { return number_at(value, verdict).value_or(0); };
  return fmt::format("{:.0f}/{:.0f}", count("/equal"), count("/equal") + count("/unequal") + count("/failed"));
}

}  // namespace

void Table::print(const Row& row) {
  std::string heading;
  std::string line;
  for (const Column& column : kColumns) {
    const boost::json::value* value = row.fields.if_contains(column.field);
    if (value == nullptr) continue;
    const size_t width = column.title.size() + (heading.empty() ? 0 : 2);
    heading += fmt::format("{:>{}}", column.title, width);
    line += fmt::format("{:>{}}", format_cell(*value, column), width);
  }
  if (heading != heading_) out_ << (heading_.empty() ? "" : "\n") << heading << '\n';
  heading_ = heading;
  out_ << line << '\n';
  for (const std::string& problem : row.problems) out_ << "  ! " << problem << '\n';
  out_.flush();
}

}  // namespace tf::bench
