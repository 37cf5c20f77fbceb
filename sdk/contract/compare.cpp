// Holding a trial's outputs to their reference.
#include <algorithm>
#include <cmath>
#include <mutex>
#include <utility>

#include "sdk/contract/evidence.h"
#include "sdk/contract/rig.h"
#include "sdk/contract/trial.h"

namespace tf::sdk::contract {
namespace {

constexpr double kMostMultiplyAdds = 1e8;
constexpr uint32_t kSamples = 4096;

struct Place {
  uint32_t row;
  uint32_t column;

  bool operator==(const Place&) const = default;
};

// The first and last index of every tile.
std::vector<uint32_t> tile_edges(uint32_t count, uint32_t tile) {
  if (tile == 0) tile = count;
  std::vector<uint32_t> edges;
  for (uint32_t first = 0; first < count; first += tile) {
    edges.push_back(first);
    edges.push_back(std::min(first + tile, count) - 1);
  }
  return edges;
}

// Every tile edge of one dimension where it crosses the first and last tiles of the other, and a seeded few more.
std::vector<Place> sample(const Table& got, const Tiles& tiles, bool by_column, uint64_t seed) {
  const std::vector<uint32_t> rows = tile_edges(got.rows, tiles.rows.size);
  const std::vector<uint32_t> columns = tile_edges(got.width, tiles.n.size);
  const auto outer = [](size_t index, size_t count) { return index < 2 || index + 2 >= count; };
  std::vector<Place> places;
  for (size_t i = 0; i < rows.size(); ++i) {
    for (size_t j = 0; j < columns.size(); ++j) {
      if (outer(i, rows.size()) || outer(j, columns.size())) places.push_back({rows[i], columns[j]});
    }
  }
  for (uint32_t i = 0; i < kSamples; ++i) {
    const uint64_t bits = random_bits(seed, i);
    places.push_back({static_cast<uint32_t>(bits >> 32) % got.rows, static_cast<uint32_t>(bits) % got.width});
  }
  std::ranges::sort(places, {}, [&](Place at) {
    return by_column ? uint64_t{at.column} << 32 | at.row : uint64_t{at.row} << 32 | at.column;
  });
  places.erase(std::unique(places.begin(), places.end()), places.end());
  return places;
}

bool same_class(double a, double b) {
  if (std::isnan(a) || std::isnan(b)) return std::isnan(a) && std::isnan(b);
  return std::isinf(a) || std::isinf(b) ? a == b : true;
}

std::string name_of(const Output& output, Place at) {
  return std::string(output.name) + "[" + std::to_string(at.row) + ", " + std::to_string(at.column) + "]";
}

// Outputs that the sample passes over must at least have been written.
void require_finite(Rig& rig, const Table& got, const Output& output) {
  rig.split(got.rows, size_t{4} * got.width, [&](cpu::Range range) {
    for (auto row = static_cast<uint32_t>(range.begin); row < range.end; ++row) {
      const auto bad = std::ranges::find_if(got[row], [](float value) { return !std::isfinite(value); });
      if (bad == got[row].end()) continue;
      throw Failure(name_of(output, {row, static_cast<uint32_t>(bad - got[row].begin())}) + " is " + number(*bad));
    }
  });
}

struct Tally {
  uint64_t non_finite = 0;
  uint64_t wrong = 0;
  double worst_ratio = 0;
  size_t worst_index = SIZE_MAX;

  void note(double ratio, size_t index) {
    if (ratio < worst_ratio || (ratio == worst_ratio && index > worst_index)) return;
    worst_ratio = ratio;
    worst_index = index;
  }
};

}  // namespace

Reference row_by_row(std::function<std::vector<Expected>(uint32_t row)> formula) {
  return [formula = std::move(formula), held = UINT32_MAX, expected = std::vector<Expected>()](
             uint32_t row, uint32_t column) mutable {
    if (std::exchange(held, row) != row) expected = formula(row);
    return expected.at(column);
  };
}

void Trial::check(const Table& got, const Output& output, const Reference& reference) {
  if (gate_ == Gate::kRows && output.per_row) evidence_.outputs.push_back(got);
  if (gate_ == Gate::kRows || gate_ == Gate::kRepeat) return;
  if (gate_ == Gate::kShapes && !case_.replaces.empty()) {
    evidence_.compared += got.values.size();  // by run(), byte for byte
    return;
  }

  const bool sampled = static_cast<double>(got.values.size()) * output.cost > kMostMultiplyAdds;
  if (sampled && gate_ != Gate::kNonFinite) require_finite(rig_, got, output);
  const std::vector<Place> places =
      sampled ? sample(got, case_.tiles, output.by_column, seed("sample")) : std::vector<Place>();
  const size_t count = sampled ? places.size() : got.values.size();
  const auto place_of = [&](size_t index) {
    if (sampled) return places[index];
    const auto i = static_cast<uint32_t>(index);
    return output.by_column ? Place{i % got.rows, i / got.rows} : Place{i / got.width, i % got.width};
  };
  Precision precision = output.precision;
  if (gate_ == Gate::kSums) precision.depth = 0;

  std::mutex mutex;
  Tally all;
  rig_.split(count, 64 + 4 * static_cast<size_t>(output.cost), [&](cpu::Range range) {
    const Reference own = reference;  // NOLINT(performance-unnecessary-copy-initialization): it may keep state
    Tally tally;
    for (size_t i = range.begin; i < range.end; ++i) {
      const Place at = place_of(i);
      const Expected expected = own(at.row, at.column);
      const double value = got[at.row][at.column];
      double ratio = same_class(value, expected.want) ? 0 : INFINITY;
      if (!std::isfinite(expected.want)) {
        ++tally.non_finite;
      } else if (ratio == 0 && gate_ != Gate::kNonFinite && value != expected.want) {
        const double allowed = bound(expected, precision, case_.accum);
        if (!std::isfinite(allowed)) throw std::logic_error("the bound of " + name_of(output, at) + " is not finite");
        ratio = std::fabs(value - expected.want) / allowed;
      }
      tally.wrong += ratio > 1 ? 1 : 0;
      tally.note(ratio, i);
    }
    const std::scoped_lock lock(mutex);
    all.non_finite += tally.non_finite;
    all.wrong += tally.wrong;
    all.note(tally.worst_ratio, tally.worst_index);
  });

  if (all.wrong != 0) {
    const Place at = place_of(all.worst_index);
    throw Failure(std::to_string(all.wrong) + " of " + std::to_string(count) + " wrong; " + name_of(output, at) +
                  " is " + number(got[at.row][at.column], 9) + ", not " +
                  number(Reference(reference)(at.row, at.column).want, 9) +
                  (std::isfinite(all.worst_ratio) ? " (" + number(all.worst_ratio) + " times the bound)" : ""));
  }
  evidence_.compared += count;
  evidence_.non_finite += all.non_finite;
  evidence_.sampled |= sampled;
  evidence_.worst_ratio = std::max(evidence_.worst_ratio, all.worst_ratio);
}

void Trial::judge(const Table& got, double cost, const Rule& rule) {
  if (gate_ == Gate::kRows) evidence_.outputs.push_back(got);
  if (gate_ == Gate::kRows || gate_ == Gate::kRepeat) return;
  rig_.split(got.rows, 4 * static_cast<size_t>(cost), [&](cpu::Range range) {
    for (size_t row = range.begin; row < range.end; ++row) {
      const std::string wrong = rule(row);
      if (!wrong.empty()) throw Failure("row " + std::to_string(row) + ": " + wrong);
    }
  });
  evidence_.compared += got.values.size();
}

}  // namespace tf::sdk::contract
