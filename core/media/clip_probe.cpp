#include "core/media/clip_probe.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <limits>

#include "core/util/ascii.h"

namespace tf::core {
namespace {

using MatrixRow = std::array<double, 2>;

// Not a number for "N/A".
double number_in(std::string_view text) {
  double value = std::numeric_limits<double>::quiet_NaN();
  std::from_chars(text.data(), text.data() + text.size(), value);
  return value;
}

uint32_t side_in(std::string_view text) {
  uint32_t side = 0;
  std::from_chars(text.data(), text.data() + text.size(), side);
  return side;
}

// "00000001:       -65536           0           0"
MatrixRow matrix_row_in(std::string_view line) {
  take_until(line, ':');
  MatrixRow row{};
  for (double& value : row) {
    line = trim_ascii(line);
    value = number_in(take_until(line, ' '));
  }
  return row;
}

// The rows say where a step along a stored line, and one down a stored column, lead on the screen.
Orientation orientation_of(const MatrixRow& along, const MatrixRow& down) {
  using enum Orientation;
  if (std::abs(along[1]) > std::abs(along[0])) {
    if (along[1] > 0) return down[0] > 0 ? kTranspose : kTurnRight;
    return down[0] > 0 ? kTurnLeft : kTransverse;
  }
  if (along[0] < 0) return down[1] < 0 ? kHalfTurn : kMirror;
  return down[1] < 0 ? kFlip : kUpright;
}

struct Timeline {
  uint32_t frames = 0;
  double first = std::numeric_limits<double>::infinity();
  double last = -std::numeric_limits<double>::infinity();

  void add(double seconds) {
    ++frames;
    first = std::fmin(first, seconds);
    last = std::fmax(last, seconds);
  }

  // Times are rounded, so the stated rate is the better one where they agree. A browser's recording states none,
  // or 1000.
  double rate(double stated) const {
    if (!std::isfinite(stated) || stated < 0) stated = 0;
    if (!(last > first)) return stated;
    const double steps = frames - 1;
    return std::abs(stated * (last - first) - steps) < 0.5 ? stated : steps / (last - first);
  }
};

}  // namespace

ClipFacts read_probe_report(std::string_view report) {
  ClipFacts facts;
  Timeline timeline;
  double packet_seconds = 0;
  double stated_rate = 0;
  while (!report.empty()) {
    std::string_view value = take_until(report, '\n');
    const std::string_view key = take_until(value, '=');
    if (key == "pts_time") {
      packet_seconds = number_in(value);
    } else if (key == "flags") {
      // A trimmed clip keeps packets that are decoded and then discarded.
      if (value.find('D') == std::string_view::npos) timeline.add(packet_seconds);
    } else if (key == "best_effort_timestamp_time") {
      timeline.add(number_in(value));
    } else if (key == "width") {
      facts.size.width = side_in(value);
    } else if (key == "height") {
      facts.size.height = side_in(value);
    } else if (key == "sample_aspect_ratio") {
      const double across = number_in(take_until(value, ':'));
      if (const double aspect = across / number_in(value); std::isnormal(aspect)) facts.pixel_aspect = aspect;
    } else if (key == "avg_frame_rate") {
      const double frames = number_in(take_until(value, '/'));
      stated_rate = frames / number_in(value);
    } else if (key == "displaymatrix") {
      const MatrixRow along = matrix_row_in(take_until(report, '\n'));
      facts.orientation = orientation_of(along, matrix_row_in(take_until(report, '\n')));
    }
  }
  facts.frame_count = timeline.frames;
  facts.frame_rate = timeline.rate(stated_rate);
  return facts;
}

}  // namespace tf::core
