// The bounds that turn a runaway template, or absurd input, into an Error.
#pragma once

#include <cstddef>

namespace tf::jinja {

inline constexpr size_t kMaxTextBytes = size_t{64} << 20;  // of any one string, the output included
inline constexpr size_t kMaxLiveBytes = size_t{1} << 30;
inline constexpr size_t kMaxSteps = 30'000'000;
inline constexpr size_t kMaxRange = 100'000;  // as in jinja2's sandbox
inline constexpr int kMaxValueDepth = 200;    // lists and maps within one another
inline constexpr int kMaxSyntaxDepth = 100;   // brackets, or blocks, within one another
inline constexpr int kMaxEvaluationDepth = 1000;

// Meters the work and memory of the calling thread while it lives. Values made meanwhile must not outlive it.
class Budget {
 public:
  Budget();
  ~Budget();
  Budget(const Budget&) = delete;
  Budget& operator=(const Budget&) = delete;

  // A step is a turn of a loop, a call, a comparison of containers, or a kibibyte allocated or searched.
  static void spend(size_t steps = 1);
  static void spend_on_bytes(size_t bytes) { spend(bytes >> 10); }
  // Throws unless so many more bytes would fit.
  static void check_room(size_t bytes);

 private:
  friend class Reservation;

  size_t steps_ = 0;
  size_t live_bytes_ = 0;
};

// Memory held against the thread's budget, if it has one.
class Reservation {
 public:
  explicit Reservation(size_t bytes);
  ~Reservation();
  Reservation(const Reservation&) = delete;
  Reservation& operator=(const Reservation&) = delete;

 private:
  Budget* budget_;
  size_t bytes_;
};

// One level of a recursion that `depth` counts.
class Nesting {
 public:
  Nesting(int& depth, int limit, const char* what);
  ~Nesting() { --depth_; }
  Nesting(const Nesting&) = delete;
  Nesting& operator=(const Nesting&) = delete;

 private:
  int& depth_;
};

}  // namespace tf::jinja
