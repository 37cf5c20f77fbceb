#pragma once

namespace tf::core {

// The seconds that a call takes, as a straight line in its extra work, fitted as calls are timed. The level follows
// the last few calls; the slope is remembered while the work does not vary.
class CostLine {
 public:
  bool known() const { return samples_ >= kFirstSamples; }
  // 0 until it is known.
  double at(double extra) const { return known() ? level_ + slope_ * (extra - centre_) : 0; }
  void record(double extra, double seconds);

 private:
  static constexpr int kFirstSamples = 2;

  int samples_ = 0;
  double centre_ = 0;  // the mean of recent calls' extra work
  double level_ = 0;   // and of their seconds
  double slope_ = 0;
  double spread_ = 0;  // of the extra work about its centre: the evidence behind the slope
};

}  // namespace tf::core
