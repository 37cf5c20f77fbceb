#include "host/verify/latent_gate.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <random>
#include <span>

#include "core/models/latent/engine.h"
#include "host/verify/sections.h"
#include "host/verify/stored_weights.h"

namespace tf::host {
namespace {

using verification::Report;

constexpr core::PictureSize kOwnPictureSize{256, 192};
constexpr core::PictureSize kSmallPictureSize{64, 64};
constexpr int kRepeats = 5;
// The gate allows this many times the distance of a run in bf16.
constexpr double kAllowance = 2;

// That alone would pass products in fp16, so each precision has a bound on its worst row too.
double worst_row_bound(uint32_t precision) { return precision == TF_PRECISION_FP32 ? 2e-5 : 1e-4; }

// Slopes, hard edges and grain.
core::Picture own_picture(core::PictureSize size) {
  const auto [width, height] = size;
  core::Picture picture{size, 3, {}};
  std::minstd_rand grain;
  for (uint32_t y = 0; y < height; ++y) {
    for (uint32_t x = 0; x < width; ++x) {
      for (const uint32_t level : {224 * x / width, 224 * y / height, (x / 40 + y / 56) % 2 * 192}) {
        picture.pixels.push_back(static_cast<uint8_t>(level + grain() % 32));
      }
    }
  }
  return picture;
}

// Either is NaN if a value is not finite.
struct Distance {
  double worst_row = 0;  // the largest error of a row, as a share of that row's length
  double cosine = 0;     // 1 - cos, over all values
};

Distance distance(const core::FloatTensor& got, const core::FloatTensor& ruler, size_t first_row) {
  if (got.shape != ruler.shape) throw std::runtime_error("the target's result has another shape than the CPU's");
  const size_t width = ruler.shape.back();
  Distance distance;
  double got_squares = 0;
  double ruler_squares = 0;
  double error_squares = 0;
  for (size_t first = first_row * width; first < ruler.values.size(); first += width) {
    double length = 0;
    double error = 0;
    for (size_t i = first; i < first + width; ++i) {
      const double value = got.values[i];
      const double wanted = ruler.values[i];
      got_squares += value * value;
      length += wanted * wanted;
      error += (value - wanted) * (value - wanted);
    }
    distance.worst_row = std::max(distance.worst_row, std::sqrt(error / std::max(length, 1e-30)));
    ruler_squares += length;
    error_squares += error;
  }
  // By the law of cosines, which does not cancel as 1 - cos would.
  const double gap = std::sqrt(got_squares) - std::sqrt(ruler_squares);
  distance.cosine = (error_squares - gap * gap) / (2 * std::sqrt(got_squares * ruler_squares));
  if (!std::isfinite(distance.cosine)) distance.worst_row = distance.cosine;
  return distance;
}

struct Yardsticks {
  core::Encoded ruler;
  core::Picture decoded;  // from the ruler's rows
  Distance bf16;
};

Yardsticks measure_yardsticks(const core::PluginRegistry& registry, core::ModelOptions options,
                              const core::EncodeJob& job) {
  options.target = "cpu";
  options.latent.precision = TF_PRECISION_FLOAT64;
  Yardsticks yardsticks;
  std::optional<core::LatentEngine> model;
  yardsticks.ruler = model.emplace(registry, options).encode(job);
  yardsticks.decoded = model->decode(yardsticks.ruler.latent);
  options.latent.precision = TF_PRECISION_BF16;
  const core::Encoded rounded = model.emplace(registry, options).encode(job);
  yardsticks.bf16 = distance(rounded.latent.rows, yardsticks.ruler.latent.rows, rounded.leading_rows);
  return yardsticks;
}

void check_encoder(Report& report, core::LatentEngine& model, core::EncodeJob job, const Yardsticks& yardsticks) {
  const core::Encoded& ruler = yardsticks.ruler;
  const core::Encoded encoded = model.encode(job);
  for (size_t i = 0; i < std::min(encoded.stages.size(), ruler.stages.size()); ++i) {
    const double error = distance(encoded.stages[i].second, ruler.stages[i].second, 0).worst_row;
    report.note("stage " + encoded.stages[i].first, fmt::format("{:.2e} at the worst pixel", error));
  }
  const core::FloatTensor& rows = encoded.latent.rows;
  const Distance ours = distance(rows, ruler.latent.rows, ruler.leading_rows);
  const auto gate = [&](const char* label, double found, double limit) {
    report.check(label, found <= limit, fmt::format("{:.2e}, limit {:.2e}", found, limit));
  };
  gate("worst row", ours.worst_row,
       std::min(kAllowance * yardsticks.bf16.worst_row, worst_row_bound(model.plan().needs.precision)));
  gate("1 - cos", ours.cosine, kAllowance * yardsticks.bf16.cosine);
  if (ruler.leading_rows != 0) {
    const std::span leading(rows.values.data(), ruler.leading_rows * rows.shape.back());
    report.check("leading rows", std::ranges::all_of(leading, [](float value) { return value == 0; }),
                 fmt::format("{} must be zero", ruler.leading_rows));
  }

  job.keeps_stages = false;
  double seconds = 0;
  int equal = 0;
  for (int run = 0; run < kRepeats; ++run) {
    core::CallTotals steps;
    equal += core::bytes_of(model.encode(job, {}, &steps).latent.rows.values) == core::bytes_of(rows.values) ? 1 : 0;
    seconds += steps.seconds;
  }
  report.check("repeats", equal == kRepeats, fmt::format("{} of {} have the same bytes", equal, kRepeats));
  report.note("encode", fmt::format("{:.1f} ms", 1e3 * seconds / kRepeats));
}

void check_decoder(Report& report, core::LatentEngine& model, const Yardsticks& yardsticks) {
  const std::vector<uint8_t> pixels = model.decode(yardsticks.ruler.latent).pixels;
  int worst = 0;
  for (size_t i = 0; i < pixels.size(); ++i)
    worst = std::max(worst, std::abs(pixels[i] - yardsticks.decoded.pixels.at(i)));
  report.check("decoder", worst <= 1, fmt::format("off by at most {} of 255, limit 1", worst));
}

void run_gate(Report& report, const core::PluginRegistry& registry, core::ModelOptions options, core::EncodeJob job) {
  job.keeps_stages = true;
  const std::string recipe = job.recipe.empty() ? "with no recipe" : "with recipe " + job.recipe;
  std::optional<Yardsticks> yardsticks;
  report.section("Yardsticks, on the CPU, " + recipe, [&] {
    yardsticks = measure_yardsticks(registry, options, job);
    const core::PictureSize size = yardsticks->decoded.size;
    report.note("float64", fmt::format("a picture of {}x{}", size.width, size.height));
    report.note("bf16",
                fmt::format("worst row {:.2e}, 1 - cos {:.2e}", yardsticks->bf16.worst_row, yardsticks->bf16.cosine));
  });
  for (const uint32_t precision : {TF_PRECISION_FP32, TF_PRECISION_SPLIT}) {
    if (!yardsticks) break;
    report.section(fmt::format("Precision {} against float64", core::precision_name(precision)), [&] {
      options.latent.precision = precision;
      core::LatentEngine model(registry, options);
      if (model.plan().needs.precision != precision) {
        return report.untested("gate", fmt::format("this target uses {} in its place", model.plan().precision()));
      }
      check_encoder(report, model, job, *yardsticks);
      check_decoder(report, model, *yardsticks);
    });
  }
}

}  // namespace

bool run_latent_gate(const core::PluginRegistry& registry, core::ModelOptions options,
                     std::optional<core::EncodeJob> job, std::FILE* out) {
  if (!job) options.latent.max_pixels = uint64_t{kOwnPictureSize.width} * kOwnPictureSize.height;
  const core::LatentPlan plan = core::plan_latent(registry, options);
  const bool has_wide_weights =
      std::ranges::any_of(plan.report.formats, [](const core::FormatUse& use) { return use.format != "BF16"; });

  Report report(out);
  report.section("tf-host verify", [&] {
    verification::describe_machine(report, plan.target, *plan.plugin);
    report.note("model", fmt::format("{} ({})", plan.name, plan.family));
    verification::describe_weights(report, plan.report);
  });
  if (job) {
    run_gate(report, registry, options, std::move(*job));
  } else {
    // A recipe may round the weights, so it does not stand for the plain one.
    const std::string recipe = plan.report.property(TF_PROPERTY_SAMPLING_RECIPE);
    if (!recipe.empty()) run_gate(report, registry, options, {own_picture(kOwnPictureSize), recipe, {}, {}});
    if (recipe.empty() || has_wide_weights)
      run_gate(report, registry, options, {own_picture(kOwnPictureSize), {}, {}, {}});
  }
  if (has_wide_weights) {
    report.section("Weights as they are stored",
                   [&] { verification::check_stored_weights(report, plan, options, own_picture(kSmallPictureSize)); });
  }
  return report.conclude();
}

}  // namespace tf::host
