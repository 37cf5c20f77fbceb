// The CPU target. The same code in float64, and with results rounded to bf16, gives the gate its two yardsticks.
#include <algorithm>
#include <cmath>
#include <utility>

#include "plugins/idol/cpu/memory.h"
#include "plugins/idol/cpu/schedule.h"
#include "plugins/idol/ops/conv/cpu.h"
#include "plugins/idol/ops/conv/formula.h"
#include "plugins/idol/ops/group_norm.h"
#include "plugins/idol/ops/rows.h"
#include "plugins/idol/ops/softmax.h"
#include "sdk/base/device_buffer.h"
#include "sdk/formats/floats.h"

namespace tf::idol {
namespace cpu {
namespace {

// In multiply-adds of a convolution, for one value.
constexpr size_t kCopyCost = 32;
constexpr size_t kExpCost = 256;
// Threads share a convolution out in runs of pixels that fill the kernel's tiles.
constexpr size_t kRunPixels = 4 * kTilePixels;

template <typename T>
class CpuRunner final : public Runner {
 public:
  CpuRunner(const Vae& vae, const Setup& setup, const tf_device& device)
      : vae_(vae),
        statistics_(all_statistics(vae)),
        rounds_to_bf16_(setup.precision == TF_PRECISION_BF16),
        places_(vae, setup),
        sizes_(vae, setup),
        weights_(device, "vae weights", layout_id(setup).c_str(), vae.weight_sets().size() * places_.total * sizeof(T)),
        workspace_(device, sizes_.total() * sizeof(T)),
        norm_scratch_(device, sizes_.norm_scratch * sizeof(double)),
        schedule_(device.target->threads),
        x_(workspace_.as<T>()),
        first_(x_ + sizes_.activation),
        second_(first_ + sizes_.activation) {
    if (weights_.filled()) return;
    for (const Weights weights : vae.weight_sets()) load_weights(weights);
    weights_.mark_filled();
  }

  void begin(const Encoding& job) override {
    choose(job.weights);
    start({job.size, 3}, [pixels = job.pixels](size_t i) { return formula::pixel_value(pixels[i]); });
    add_steps(vae_.encoder, job.stages);
    const size_t width = vae_.row_width();
    const size_t patches = shape_.size.pixels() / vae_.patch / vae_.patch;
    const LatentRows<T> op{shape_.size.width,
                           vae_.latent_channels,
                           vae_.patch,
                           x_,
                           job.noise,
                           statistics_.at(job.weights).mean.data(),
                           statistics_.at(job.weights).deviation.data(),
                           job.rows + job.zero_rows * width};
    schedule_.add([job, width] { std::fill_n(job.rows, job.zero_rows * width, 0.0F); });
    schedule_.add(patches, width * kExpCost, [op](Range range) { op.write(range); });
    add_rounding(op.rows, patches * width);
  }

  void begin(const Decoding& job) override {
    const Size cells{job.size.width / vae_.scale, job.size.height / vae_.scale};
    choose(job.weights);
    start({cells, vae_.latent_channels}, [latent = job.latent](size_t i) { return latent[i]; });
    add_steps(vae_.decoder, job.stages);
    add_for_each(shape_.values(), [x = x_, to = job.picture](size_t i) { to[i] = static_cast<float>(x[i]); });
  }

  bool step() override { return schedule_.step(); }

 private:
  static std::string layout_id(const Setup& setup) {
    return "cpu panels 2, f" + std::to_string(8 * sizeof(T)) + (setup.encodes ? " encoder" : "") +
           (setup.decodes ? " decoder" : "");
  }

  // The sets lie one after the other.
  void choose(Weights weights) { set_ = weights_.as<T>() + static_cast<size_t>(weights) * places_.total; }
  T* weights_of(const Conv& conv) const { return set_ + places_.convs.at(&conv); }
  T* weights_of(const Norm& norm) const { return set_ + places_.norms.at(&norm); }

  void load_weights(Weights weights) {
    choose(weights);
    for (const auto& [conv, place] : places_.convs) {
      T* packed = weights_of(*conv);
      const std::vector<float> weight = values_of(conv->weight, weights);
      pack_conv(packed, {0, panel_count(conv->outputs)}, weight.data(), conv->window, conv->inputs, conv->outputs);
      std::ranges::copy(values_of(conv->bias, weights), packed + packed_values(*conv));
    }
    for (const auto& [norm, place] : places_.norms) {
      std::ranges::copy(values_of(norm->gain, weights), weights_of(*norm));
      std::ranges::copy(values_of(norm->bias, weights), weights_of(*norm) + norm->channels);
    }
  }

  template <typename Body>
  void add_for_each(size_t count, const Body& body) {
    schedule_.add(count, kCopyCost, [body](Range range) {
      for (size_t i = range.begin; i < range.end; ++i) body(i);
    });
  }

  template <typename Value>
  void add_rounding(Value* values, size_t count) {
    if (!rounds_to_bf16_) return;
    add_for_each(count, [values](size_t i) { values[i] = sdk::bf16_to_float(sdk::float_to_bf16(values[i])); });
  }

  template <typename Input>
  void start(Shape shape, const Input& input) {
    schedule_.clear();
    shape_ = shape;
    add_for_each(shape.values(), [x = x_, input](size_t i) { x[i] = static_cast<T>(input(i)); });
    add_rounding(x_, shape.values());
  }

  void add_steps(const std::vector<Step>& steps, const StageSink& stages) {
    for (const Step& step : steps) {
      std::visit([this](const auto& op) { this->add_step(op); }, step.op);
      shape_ = shape_after(step, shape_);
      if (!stages || step.stage.empty()) continue;
      schedule_.add([stages, &step, x = x_, shape = shape_] {
        stages(step.stage, shape, std::vector<float>(x, x + shape.values()));
      });
    }
  }

  void add_gemm(const Convolution<T>& op) {
    const size_t pixels = size_after(op.window, op.input.size).pixels();
    const size_t terms = size_t{op.input.channels} * side_of(op.window) * side_of(op.window);
    schedule_.add((pixels + kRunPixels - 1) / kRunPixels, kRunPixels * packed_values(op.outputs, terms),
                  [op, pixels](Range runs) {
                    convolve(op, {runs.begin * kRunPixels, std::min(runs.end * kRunPixels, pixels)});
                  });
  }

  void add_conv(const Conv& conv, const T* x, T* y, const T* residual = nullptr) {
    const T* packed = weights_of(conv);
    add_gemm(
        {conv.window, {shape_.size, conv.inputs}, conv.outputs, x, packed, packed + packed_values(conv), residual, y});
    add_rounding(y, size_after(conv.window, shape_.size).pixels() * conv.outputs);
  }

  void add_norm(const Norm& norm, const T* x, T* y, bool with_silu) {
    const T* gain = weights_of(norm);
    const GroupNorm<T> op{shape_.size.pixels(),
                          norm.channels,
                          norm.groups,
                          kNormEpsilon,
                          with_silu,
                          x,
                          gain,
                          gain + norm.channels,
                          y,
                          norm_scratch_.as<double>()};
    const size_t values = kNormChunkPixels * norm.channels;
    schedule_.add(op.chunks(), values * kCopyCost, [op](Range range) { op.template sum_chunks<false>(range); });
    schedule_.add([op] { op.finish_means(); });
    schedule_.add(op.chunks(), values * kCopyCost, [op](Range range) { op.template sum_chunks<true>(range); });
    schedule_.add([op] { op.finish_scales(); });
    schedule_.add(op.chunks(), values * kExpCost, [op](Range range) { op.apply(range); });
    add_rounding(y, op.pixels * op.channels);
  }

  // Packs `second_` as the weights of a GEMM.
  void add_packing(T* packed, size_t outputs, size_t terms, size_t output_stride, size_t term_stride) {
    const auto weight = [=, from = second_](size_t i, size_t term) {
      return from[i * output_stride + term * term_stride];
    };
    schedule_.add(panel_count(outputs), kPanelOutputs * terms * kCopyCost,
                  [=](Range panels) { pack(packed, panels, outputs, terms, weight); });
  }

  void add_step(const Conv& conv) {
    add_conv(conv, x_, first_);
    std::swap(x_, first_);
  }

  void add_step(const Norm& norm) { add_norm(norm, x_, x_, true); }

  void add_step(const Residual& block) {
    add_norm(block.norm1, x_, first_, true);
    add_conv(block.conv1, first_, second_);
    add_norm(block.norm2, second_, second_, true);
    if (block.has_shortcut()) add_step(block.shortcut);
    add_conv(block.conv2, second_, x_, x_);
  }

  void add_step(const Attention& block) {
    const auto pixels = static_cast<uint32_t>(shape_.size.pixels());
    const uint32_t channels = shape_.channels;
    T* keys = workspace_.as<T>() + 3 * sizes_.activation;
    T* values = keys + sizes_.packed_keys;
    T* scores = values + sizes_.packed_keys;
    add_norm(block.norm, x_, first_, false);
    add_conv(block.key, first_, second_);
    add_packing(keys, pixels, channels, channels, 1);
    add_conv(block.value, first_, second_);
    add_packing(values, channels, pixels, 1, channels);
    add_conv(block.query, first_, second_);

    const auto scale = static_cast<T>(1 / std::sqrt(channels));
    for (size_t query = 0; query < pixels; query += kSliceQueries) {
      const Size slice{static_cast<uint32_t>(std::min(kSliceQueries, pixels - query)), 1};
      add_gemm({.input = {slice, channels},
                .outputs = pixels,
                .x = second_ + query * channels,
                .packed = keys,
                .y = scores});
      schedule_.add(slice.width, pixels * kExpCost, [=](Range rows) {
        for (size_t row = rows.begin; row < rows.end; ++row) softmax<T>({scores + row * pixels, pixels}, scale);
      });
      add_gemm({.input = {slice, pixels},
                .outputs = channels,
                .x = scores,
                .packed = values,
                .y = first_ + query * channels});
    }
    add_rounding(first_, shape_.values());
    add_conv(block.out, first_, x_, x_);
  }

  const Vae& vae_;
  const std::map<Weights, RowStatistics> statistics_;
  const bool rounds_to_bf16_;
  const WeightPlaces places_;
  const WorkspaceSizes sizes_;
  sdk::DeviceBuffer weights_;
  sdk::DeviceBuffer workspace_;
  sdk::DeviceBuffer norm_scratch_;
  Schedule schedule_;
  T* set_ = nullptr;  // of weights, for what is scheduled next
  // As they will be when all that is scheduled has run: the last result and its shape, and two spare activations.
  Shape shape_;
  T* x_;
  T* first_;
  T* second_;
};

Needs plan(const Vae& vae, const Setup& setup, const tf_target& /*target*/, const KernelSink& chosen) {
  chosen("convolution and attention", std::string("tiles of multiply-adds, ") + simd_name());
  chosen("group norm", "two passes, summed in float64");
  const size_t value_bytes = setup.precision == TF_PRECISION_FLOAT64 ? sizeof(double) : sizeof(float);
  const WorkspaceSizes sizes(vae, setup);
  // Without tensor cores, two bf16 terms would only be slower and less exact.
  return {setup.precision == TF_PRECISION_SPLIT ? uint32_t{TF_PRECISION_FP32} : setup.precision,
          vae.weight_sets().size() * WeightPlaces(vae, setup).total * value_bytes,
          sizes.total() * value_bytes + sizes.norm_scratch * sizeof(double)};
}

std::unique_ptr<Runner> load(const Vae& vae, const Setup& setup, const tf_device& device) {
  if (setup.precision == TF_PRECISION_FLOAT64) return std::make_unique<CpuRunner<double>>(vae, setup, device);
  return std::make_unique<CpuRunner<float>>(vae, setup, device);
}

}  // namespace
}  // namespace cpu

const Target& Target::cpu() {
  static constexpr Target kTarget{cpu::plan, cpu::load};
  return kTarget;
}

}  // namespace tf::idol
