#include "host/check/report.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <boost/json/serialize.hpp>
#include <boost/json/value.hpp>
#include <cstdio>
#include <map>
#include <set>

namespace tf::check {
namespace {

// In the order of TF_VERDICT_*.
constexpr std::array kVerdicts = {"PASS", "FAIL", "N/A", "KNOWN", "RED", "MISSED", "NOT RUN", "UNCOVERED"};

struct Summary {
  size_t kernels = 0;
  size_t failed = 0;
  size_t known = 0;
  size_t red = 0;
  size_t missed = 0;
};

// Other lines are about the plugin as a whole, and count only if they fail.
bool is_kernels_own(const Line& line) {
  return line.gate != kConformanceGate && line.gate != kLimitsGate && line.gate != "coverage" &&
         line.verdict != TF_VERDICT_NOT_RUN;
}

Summary sum_up(const std::vector<Line>& lines) {
  Summary summary;
  std::set<std::string> kernels;
  std::set<std::string> failed;
  for (const Line& line : lines) {
    const bool fails = line.verdict == TF_VERDICT_FAIL && line.gate != kLimitsGate && line.gate != kConformanceGate;
    if (line.verdict == TF_VERDICT_RED || line.verdict == TF_VERDICT_MISSED) {
      ++(line.verdict == TF_VERDICT_RED ? summary.red : summary.missed);
    } else if (fails || is_kernels_own(line)) {
      kernels.insert(line.name);
    }
    if (fails) failed.insert(line.name);
    if (line.verdict == TF_VERDICT_KNOWN) ++summary.known;
  }
  summary.kernels = kernels.size();
  summary.failed = failed.size();
  return summary;
}

void print_not_run(const std::vector<Line>& lines) {
  std::map<std::string, std::string> by_reason;
  for (const Line& line : lines) {
    if (line.verdict == TF_VERDICT_NOT_RUN) by_reason[line.evidence].append(" ").append(line.name);
  }
  for (const auto& [reason, names] : by_reason) fmt::print("NOT RUN   {}:{}\n", reason, names);
}

}  // namespace

void Report::add(Line line) {
  if (line.verdict >= kVerdicts.size()) {
    line.evidence = fmt::format("unknown verdict {}: {}", line.verdict, line.evidence);
    line.verdict = TF_VERDICT_FAIL;
  }
  if (!json_ && line.verdict != TF_VERDICT_NOT_RUN) {
    fmt::print("{:<9} {:<9} {:<36} {}{}\n", kVerdicts[line.verdict], line.gate, line.name, line.evidence,
               line.seconds >= 0.1 ? fmt::format(" [{:.1f} s]", line.seconds) : "");
    std::fflush(stdout);
  }
  lines_.push_back(std::move(line));
}

void Report::take(const Message& message) {
  const std::string& text = message.line.evidence;
  if (message.kind == Message::Kind::kLine) add(message.line);
  if (message.kind == Message::Kind::kNote) notes_.push_back(text);
  if (message.kind == Message::Kind::kLimitProblems) limit_problems_ += std::stoul(text);
  if (message.kind == Message::Kind::kTarget) target_ = text;
}

size_t Report::abi_faults() const {
  return std::ranges::count_if(
      lines_, [](const Line& line) { return line.gate == kConformanceGate && line.verdict == TF_VERDICT_FAIL; });
}

bool Report::ran_any() const { return std::ranges::any_of(lines_, is_kernels_own); }

bool Report::finish(const std::string& context) const {
  const Summary sum = sum_up(lines_);
  const bool ok = sum.failed + sum.missed + limit_problems_ + abi_faults() == 0;
  const std::string summary = fmt::format(
      "SUMMARY {} kernels: {} pass gates 1-4, {} fail, {} known findings; {} controls: {} red as planted, {} missed; "
      "{} limit problems{} ({})",
      sum.kernels, sum.kernels - sum.failed, sum.failed, sum.known, sum.red + sum.missed, sum.red, sum.missed,
      limit_problems_, abi_faults() > 0 ? fmt::format("; {} ABI faults", abi_faults()) : "", context);
  if (!json_) {
    print_not_run(lines_);
    for (const std::string& note : notes_) fmt::print("NOTE      {}\n", note);
    fmt::print("{}\n", summary);
    return ok;
  }

  boost::json::array results;
  for (const Line& line : lines_) {
    results.push_back({{"verdict", kVerdicts[line.verdict]},
                       {"gate", line.gate},
                       {"name", line.name},
                       {"evidence", line.evidence},
                       {"seconds", line.seconds}});
  }
  const boost::json::value document = {{"ok", ok},
                                       {"summary", summary},
                                       {"kernels", sum.kernels},
                                       {"failed", sum.failed},
                                       {"known", sum.known},
                                       {"red", sum.red},
                                       {"missed", sum.missed},
                                       {"limit_problems", limit_problems_},
                                       {"abi_faults", abi_faults()},
                                       {"notes", boost::json::array(notes_.begin(), notes_.end())},
                                       {"results", std::move(results)}};
  fmt::print("{}\n", boost::json::serialize(document));
  return ok;
}

}  // namespace tf::check
