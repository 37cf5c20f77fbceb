// One run's lines, and what they add up to.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "abi/kernels.h"

namespace tf::check {

inline constexpr const char* kConformanceGate = "abi";
inline constexpr const char* kLimitsGate = "limits";

struct Line {
  uint32_t verdict = TF_VERDICT_PASS;
  std::string gate{};
  std::string name{};
  std::string evidence{};
  double seconds = 0;
};

// What a child process tells. All kinds but a line have only a text, in line.evidence.
struct Message {
  enum class Kind : uint8_t { kLine, kNote, kLimitProblems, kTarget, kBegin, kError, kDone };

  Kind kind;
  Line line;
};

class Report {
 public:
  // Text is printed as it comes, and JSON at the end.
  explicit Report(bool json) : json_(json) {}

  void add(Line line);
  void take(const Message& message);
  // Whether any kernel or control has been through one of the plugin's gates.
  bool ran_any() const;
  size_t abi_faults() const;
  // Where the kernels ran; empty if they did not.
  const std::string& target() const { return target_; }

  // Prints what was not run, the notes and the SUMMARY line, which ends in `context`. Returns whether all is well.
  bool finish(const std::string& context) const;

 private:
  const bool json_;
  std::vector<Line> lines_;
  std::vector<std::string> notes_;
  std::string target_;
  size_t limit_problems_ = 0;
};

}  // namespace tf::check
