#include "sdk/contract/gates.h"

#include <algorithm>
#include <array>
#include <bit>
#include <utility>

#include "abi/kernels.h"
#include "sdk/base/limits.h"
#include "sdk/contract/evidence.h"
#include "sdk/contract/rig.h"
#include "sdk/contract/trial.h"

namespace tf::sdk::contract {
namespace {

using std::to_string;

constexpr size_t kMostFailuresShown = 4;

struct Refusal : Failure {
  using Failure::Failure;
};

// Rows [first, first + count).
struct Part {
  uint32_t first;
  uint32_t count;
};

class GateRun {
 public:
  GateRun(Rig& rig, const Case& entry, Gate gate)
      : rig_(rig),
        case_(entry),
        gate_(gate),
        served_(rig.small() && !entry.small.empty() ? entry.small : entry.served) {
    if (served_.empty()) throw std::logic_error("the case serves no shape");
  }

  // Throws Failure if the kernel fails.
  Outcome run() {
    switch (gate_) {
      case Gate::kNonFinite:
        return non_finite();
      case Gate::kRepeat:
        return repeat();
      case Gate::kShapes:
        return shapes();
      case Gate::kSums:
        return sums();
      default:
        return rows();
    }
  }

 private:
  // A sanitizer makes every launch slow.
  bool few_launches() const { return rig_.small() && case_.where == Where::kCuda; }

  static Shape with_rows(Shape shape, uint32_t least, uint32_t most) {
    shape.rows = std::clamp(shape.rows, least, most);
    return shape;
  }

  void trial(const Shape& shape, uint32_t first_row = 0, uint32_t whole_rows = 0) {
    const std::pair before{evidence_.launches, evidence_.compared + evidence_.outputs.size()};
    try {
      Trial trial(rig_, case_, gate_, shape, first_row, std::max(shape.rows, whole_rows) > kMaxRoundRows, evidence_);
      case_.body(trial);
    } catch (const Failure& failure) {
      throw Failure(describe(shape) + ": " + failure.what());
    } catch (const Error& error) {
      if (error.status() == TF_UNSUPPORTED && !case_.planted) {
        throw Refusal(describe(shape) + ": refused: " + error.what());
      }
      throw Error(error.status(), describe(shape) + ": " + error.what());
    }
    if (evidence_.launches == before.first) throw std::logic_error("the body launched nothing");
    if (gate_ != Gate::kRepeat && evidence_.compared + evidence_.outputs.size() == before.second) {
      throw std::logic_error("the body checked nothing");
    }
  }

  Outcome non_finite() {
    if (!case_.takes_floats) return {TF_VERDICT_NOT_APPLICABLE, "its inputs are integers"};
    trial(with_rows(served_.front(), 5, 8));
    if (!case_.nan_rule.empty()) {
      if (!evidence_.planted) throw std::logic_error("the body planted nothing, so its rule proves nothing");
      return {TF_VERDICT_PASS, case_.nan_rule};
    }
    const std::string counts = to_string(evidence_.non_finite) + " of " + to_string(evidence_.compared) + " outputs";
    if (evidence_.non_finite == 0 || evidence_.non_finite == evidence_.compared) {
      throw std::logic_error("the planted values prove nothing: " + counts + " are non-finite");
    }
    return {TF_VERDICT_PASS, counts + " are non-finite, as in float64"};
  }

  Outcome repeat() {
    trial(with_rows(served_.front(), 1, 64));
    return {TF_VERDICT_PASS, to_string(evidence_.launches) + " launches alike; inputs and guards whole"};
  }

  Outcome shapes() {
    const std::vector<Shape> all = few_launches() ? served_ : shapes_and_edges(served_, case_.tiles);
    std::string failures;
    size_t failed = 0;
    size_t refused = 0;
    for (size_t i = 0; i < all.size(); ++i) {
      try {
        trial(all[i]);
      } catch (const Failure& failure) {
        if (i >= served_.size() && dynamic_cast<const Refusal*>(&failure) != nullptr) {
          ++refused;
        } else if (++failed <= (case_.planted ? 1 : kMostFailuresShown)) {
          failures.append(" | ").append(failure.what());
        }
      }
    }
    if (failed != 0) throw Failure(to_string(failed) + " of " + to_string(all.size()) + " shapes" + failures);

    std::string text = to_string(all.size() - refused) + " shapes, " + to_string(evidence_.compared) + " outputs";
    if (evidence_.sampled) text += " (the largest sampled)";
    if (refused != 0) text += ", " + to_string(refused) + " edges refused";
    if (case_.replaces.empty() && evidence_.worst_ratio == 0) return {TF_VERDICT_PASS, text + ", no error"};
    if (case_.replaces.empty()) return {TF_VERDICT_PASS, text + ", worst error/bound " + number(evidence_.worst_ratio)};
    text += ", the bytes of";
    for (const std::string& original : case_.replaces) text.append(" ").append(original);
    return {TF_VERDICT_PASS, text};
  }

  Outcome sums() {
    if (case_.accum != Type::kF32) {
      return {TF_VERDICT_NOT_APPLICABLE, case_.margin.reason.empty() ? "no fp32 accumulator" : case_.margin.reason};
    }
    const Shape shape = with_rows(*std::ranges::max_element(served_, {}, &Shape::k), 1, 8);
    trial(shape);
    std::string text = "k " + to_string(shape.k) + ", error/bound " + number(evidence_.worst_ratio) +
                       "; half precision would give " + number(std::ranges::min(evidence_.misses)) + " or more";
    if (!case_.margin.reason.empty()) text += " (" + case_.margin.reason + ")";
    return {TF_VERDICT_PASS, text};
  }

  // Lone rows, and rounds on both sides of every power of two, at seeded places.
  std::vector<Part> rounds(uint32_t rows) const {
    std::vector<Part> parts = {{rows - 1, 1}};
    const auto add = [&](uint32_t count) {
      if (count >= rows) return;
      parts.push_back({1 + static_cast<uint32_t>(random_bits(rig_.seed(), count) % (rows - count)), count});
    };
    if (few_launches()) {
      add(rows / 2);
      return parts;
    }
    for (const uint32_t count : {1, 2, 3, 4, 5, 8, 9, 16, 17, 32, 33, 64, 65, 127, 128, 129, 255}) add(count);
    return parts;
  }

  std::vector<Part> pieces(uint32_t rows) const {
    const auto seeded = 1 + static_cast<uint32_t>(random_bits(rig_.seed(), rows) % (rows - 1));
    std::vector<Part> parts = {{0, seeded}, {seeded, rows - seeded}};
    if (few_launches()) return parts;
    for (const Part part : {Part{0, 1}, {1, 2}, {3, 17}, {20, 44}, {64, 65}, {100, 300}, {rows - 1, 1}}) {
      if (part.first + part.count <= rows) parts.push_back(part);
    }
    return parts;
  }

  static void require_same_rows(const Table& whole, const Table& some, Part part) {
    const auto bits = [](float value) { return std::bit_cast<uint32_t>(value); };
    for (uint32_t row = 0; row < part.count; ++row) {
      const auto [one, other] = std::ranges::mismatch(whole[part.first + row], some[row], {}, bits, bits);
      if (other == some[row].end()) continue;
      throw Failure("row " + to_string(part.first + row) + " of " + to_string(whole.rows) + " has " + number(*one, 9) +
                    " in column " + to_string(other - some[row].begin()) + ", but " + number(*other, 9) + " as row " +
                    to_string(row) + " of " + to_string(part.count));
    }
  }

  Outcome rows() {
    if (case_.invariance == Invariance::kNone) return {TF_VERDICT_NOT_APPLICABLE, "promises no row invariance"};
    const uint32_t most = std::ranges::max(served_, {}, &Shape::rows).rows;
    if (case_.invariance == Invariance::kCut) return {TF_VERDICT_PASS, keep_their_bytes(most, false)};
    std::string text = keep_their_bytes(most, true);
    if (most > kMaxRoundRows) text += "; " + keep_their_bytes(most, false);  // so it serves prompts too
    return {TF_VERDICT_PASS, text};
  }

  std::string keep_their_bytes(uint32_t most_rows, bool round) {
    Shape shape = served_.front();
    shape.rows = most_rows;
    shape = with_rows(shape, 2, round ? kMaxRoundRows : UINT32_MAX);
    const uint32_t rows = shape.rows;
    trial(shape);
    const std::vector<Table> whole = std::exchange(evidence_.outputs, {});
    const std::vector<Part> parts = round ? rounds(rows) : pieces(rows);
    for (const Part part : parts) {
      shape.rows = part.count;
      trial(shape, part.first, rows);
      const std::vector<Table> some = std::exchange(evidence_.outputs, {});
      for (size_t i = 0; i < whole.size(); ++i) {
        if (whole[i].rows != rows || some.at(i).rows != part.count || some[i].width != whole[i].width) {
          throw std::logic_error("an output whose rows are not the shape's must not be per_row");
        }
        require_same_rows(whole[i], some[i], part);
      }
    }
    return to_string(rows) + " rows keep their bytes in " + to_string(parts.size()) + (round ? " rounds" : " pieces");
  }

  Rig& rig_;
  const Case& case_;
  const Gate gate_;
  const std::vector<Shape>& served_;
  Evidence evidence_;
};

}  // namespace

const char* gate_name(Gate gate) {
  constexpr std::array kNames = {"nonfinite", "repeat", "shapes", "sums", "rows"};
  return kNames[static_cast<size_t>(gate)];
}

std::vector<Shape> shapes_and_edges(const std::vector<Shape>& served, const Tiles& tiles) {
  std::vector<Shape> all = served;
  const auto vary = [&](uint32_t Shape::*dimension, const Tile& tile) {
    if (tile.size == 0) return;
    const uint32_t largest = std::ranges::max(served, {}, dimension).*dimension;
    for (const uint32_t size : {tile.least, tile.size - tile.step, tile.size, tile.size + tile.step, largest}) {
      Shape shape = served.front();
      shape.*dimension = size;
      const bool valid = size >= tile.least && size <= largest && size % tile.step == 0;
      if (valid && std::ranges::count(all, shape) == 0) all.push_back(shape);
    }
  };
  vary(&Shape::rows, tiles.rows);
  vary(&Shape::n, tiles.n);
  vary(&Shape::k, tiles.k);
  return all;
}

Outcome run_gate(Rig& rig, const Case& entry, Gate gate) {
  const auto known = std::ranges::find(entry.known, gate, &Known::gate);
  const bool is_known = known != entry.known.end();
  try {
    Outcome outcome = GateRun(rig, entry, gate).run();
    if (entry.planted) return {TF_VERDICT_MISSED, "it was not caught: " + outcome.evidence};
    if (is_known) return {TF_VERDICT_FAIL, "the known finding has gone, so delete its entry: " + known->reason};
    return outcome;
  } catch (const Failure& failure) {
    if (entry.planted) return {TF_VERDICT_RED, failure.what()};
    if (is_known) return {TF_VERDICT_KNOWN, known->reason + ": " + failure.what()};
    return {TF_VERDICT_FAIL, failure.what()};
  } catch (const std::exception& error) {
    return {entry.planted ? TF_VERDICT_MISSED : TF_VERDICT_FAIL, std::string("error: ") + error.what()};
  }
}

}  // namespace tf::sdk::contract
