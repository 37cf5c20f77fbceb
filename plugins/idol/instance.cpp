#include "plugins/idol/instance.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <utility>

#include "plugins/idol/ops/rows.h"
#include "plugins/idol/prepare/recipe.h"
#include "sdk/base/noise.h"
#include "sdk/base/refusal.h"

namespace tf::idol {
namespace {

using sdk::refuse_call;

// Standard normal values by Box and Muller's method, each from a hash of the seed and its place.
std::vector<float> drawn_noise(uint64_t seed, size_t count) {
  const auto uniform = [start = sdk::mix(seed)](uint64_t index) {
    return (static_cast<double>(sdk::mix(start + (index + 1) * 0x9E3779B97F4A7C15) >> 12) + 0.5) * 0x1p-52;
  };
  std::vector<float> noise(count);
  for (size_t i = 0; i < count; ++i) {
    const double radius = std::sqrt(-2 * std::log(uniform(2 * i)));
    noise[i] = static_cast<float>(radius * std::cos(2 * std::numbers::pi * uniform(2 * i + 1)));
  }
  return noise;
}

StageSink stage_sink(const tf_latent_output& output) {
  if (output.stage_sink == nullptr) return {};
  return [output](const std::string& stage, Shape shape, std::span<const float> values) {
    sdk::send_trace(output.stage_sink, output.user, stage, "F32", values.data(),
                    {shape.size.height, shape.size.width, shape.channels});
  };
}

}  // namespace

Instance::Instance(Vae vae, const Setup& setup, const Target& target, const tf_device& device)
    : vae_(std::move(vae)),
      setup_(setup),
      statistics_(all_statistics(vae_)),
      runner_(target.load(vae_, setup, device)) {}

tf_latent_measure Instance::measure(const tf_latent_job& job) const {
  const bool encodes = job.direction == TF_LATENT_ENCODE;
  if (encodes ? !setup_.encodes : job.direction != TF_LATENT_DECODE || !setup_.decodes) {
    refuse_call("the instance was not made for direction {}", job.direction);
  }
  const Recipe& recipe = find_recipe(job.recipe, vae_);
  Size size{job.width, job.height};
  if (encodes) {
    if (job.channels != 3 && job.channels != 4) refuse_call("a picture has 3 or 4 channels, not {}", job.channels);
    size = prepared_size(recipe, size, vae_, setup_.max_pixels);
  } else {
    check_size(size, vae_, setup_.max_pixels);
  }
  const uint32_t patches = size.width / vae_.patch_pixels() * (size.height / vae_.patch_pixels());
  const bool samples = encodes && recipe.samples;
  return {.size = TF_LATENT_MEASURE_SIZE,
          .width = size.width,
          .height = size.height,
          .rows = recipe.zero_rows + patches,
          .leading_rows = recipe.zero_rows,
          .noise_height = samples ? size.height / vae_.scale : 0,
          .noise_width = samples ? size.width / vae_.scale : 0,
          .noise_channels = samples ? vae_.latent_channels : 0};
}

void Instance::begin(const tf_latent_job& job, const tf_latent_output& output) {
  job_ = {};
  const tf_latent_measure sizes = measure(job);
  job.direction == TF_LATENT_ENCODE ? begin_encoding(job, sizes, output) : begin_decoding(job, sizes, output);
  job_.running = true;
}

void Instance::begin_encoding(const tf_latent_job& job, const tf_latent_measure& sizes,
                              const tf_latent_output& output) {
  if (job.pixels == nullptr || output.rows == nullptr) refuse_call("encoding needs pixels and a place for the rows");
  Bitmap picture({job.width, job.height}, job.channels);
  std::copy_n(job.pixels, picture.bytes.size(), picture.bytes.begin());
  const Recipe& recipe = find_recipe(job.recipe, vae_);
  job_.prepared = prepared(recipe, std::move(picture), vae_, setup_.max_pixels);
  if (output.pixels != nullptr) std::ranges::copy(job_.prepared.bytes, output.pixels);

  const float* noise = sizes.noise_channels != 0 ? job.noise : nullptr;
  if (sizes.noise_channels != 0 && noise == nullptr) {
    job_.latent = drawn_noise(job.seed, size_t{sizes.noise_height} * sizes.noise_width * sizes.noise_channels);
    noise = job_.latent.data();
  }
  runner_->begin(Encoding{job_.prepared.size, job_.prepared.bytes.data(), noise, sizes.leading_rows, output.rows,
                          stage_sink(output), weights_for(recipe, vae_)});
}

void Instance::begin_decoding(const tf_latent_job& job, const tf_latent_measure& sizes,
                              const tf_latent_output& output) {
  if (job.rows == nullptr || output.pixels == nullptr) refuse_call("decoding needs rows and a place for the pixels");
  const Size size{sizes.width, sizes.height};
  const Weights weights = weights_for(find_recipe(job.recipe, vae_), vae_);
  const RowStatistics& statistics = statistics_.at(weights);
  const uint32_t width = vae_.row_width();
  const uint64_t patches = sizes.rows - sizes.leading_rows;
  const float* value = job.rows + size_t{sizes.leading_rows} * width;
  job_.latent.resize(patches * width);
  for (uint64_t row = 0; row < patches; ++row) {
    for (uint32_t k = 0; k < width; ++k) {
      const auto [cell, channel] = formula::latent_place(row, k, size.width / vae_.scale, vae_.patch);
      job_.latent[cell * vae_.latent_channels + channel] = *value++ * statistics.deviation[k] + statistics.mean[k];
    }
  }
  job_.decoded.resize(size.pixels() * 3);
  job_.decoded_pixels = output.pixels;
  runner_->begin(Decoding{size, job_.latent.data(), job_.decoded.data(), stage_sink(output), weights});
}

bool Instance::step() {
  if (!std::exchange(job_.running, false)) refuse_call("no job has begun");
  job_.running = !runner_->step();
  if (job_.running) return false;
  write_decoded_pixels();
  job_ = {};
  return true;
}

void Instance::write_decoded_pixels() const {
  uint8_t* pixel = job_.decoded_pixels;
  for (const float value : job_.decoded) {
    if (!std::isfinite(value))
      refuse_call("the decoded picture is not finite: the rows or the weights are out of range");
    *pixel++ = static_cast<uint8_t>(std::rint(255 * std::clamp(value / 2 + 0.5F, 0.0F, 1.0F)));
  }
}

}  // namespace tf::idol
