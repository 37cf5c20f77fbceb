#include "plugins/idol/vae.h"

#include <cmath>

#include "sdk/formats/floats.h"

namespace tf::idol {

std::vector<float> values_of(const sdk::Vector& tensor, Weights weights) {
  std::vector<float> values = tensor.values();
  if (weights == Weights::kStored) return values;
  for (float& value : values) value = sdk::bf16_to_float(sdk::float_to_bf16(value));
  return values;
}

Shape shape_after(const Step& step, Shape input) {
  if (const auto* conv = std::get_if<Conv>(&step.op)) return {size_after(conv->window, input.size), conv->outputs};
  if (const auto* residual = std::get_if<Residual>(&step.op)) return {input.size, residual->conv2.outputs};
  return input;
}

std::vector<Weights> Vae::weight_sets() const {
  if (is_bf16 || !takes_idol_recipes()) return {Weights::kStored};
  return {Weights::kStored, Weights::kRounded};
}

RowStatistics Vae::statistics(Weights weights) const {
  if (!latent_mean.empty()) {
    RowStatistics statistics{{latent_mean.begin(), latent_mean.end()}, {}};
    for (const double value : latent_deviation) statistics.deviation.push_back(static_cast<float>(value / factor));
    return statistics;
  }
  if (running_mean.size == 0) {
    return {std::vector(row_width(), static_cast<float>(shift)),
            std::vector(row_width(), static_cast<float>(1 / factor))};
  }
  RowStatistics statistics{values_of(running_mean, weights), values_of(running_variance, weights)};
  for (float& value : statistics.deviation) value = static_cast<float>(std::sqrt(value + variance_epsilon));
  return statistics;
}

}  // namespace tf::idol
