#include "plugins/idol/vae.h"

#include <cmath>

#include "sdk/formats/floats.h"

namespace tf::idol {

std::vector<float> rounded_values(const sdk::Vector& tensor) {
  std::vector<float> values = tensor.values();
  for (float& value : values) value = sdk::bf16_to_float(sdk::float_to_bf16(value));
  return values;
}

Shape shape_after(const Step& step, Shape input) {
  if (const auto* conv = std::get_if<Conv>(&step.op)) return {size_after(conv->window, input.size), conv->outputs};
  if (const auto* residual = std::get_if<Residual>(&step.op)) return {input.size, residual->conv2.outputs};
  return input;
}

RowStatistics Vae::statistics() const {
  if (running_mean.size == 0) {
    return {std::vector(row_width(), static_cast<float>(shift)),
            std::vector(row_width(), static_cast<float>(1 / factor))};
  }
  RowStatistics statistics{rounded_values(running_mean), rounded_values(running_variance)};
  for (float& value : statistics.deviation) value = static_cast<float>(std::sqrt(value + variance_epsilon));
  return statistics;
}

}  // namespace tf::idol
