// A VAE as two lists of steps, each of which takes the last one's result. Nothing here knows a target.
// Activations are [height, width, channels].
#pragma once

#include <cstdint>
#include <string>
#include <variant>
#include <vector>

#include "plugins/idol/size.h"
#include "sdk/formats/weights.h"

namespace tf::idol {

inline constexpr double kNormEpsilon = 1e-6;

// Idol rounds every weight to bf16, and so do its recipes. Any other job takes them as they are stored.
enum class Weights : uint8_t { kStored, kRounded };

// Planning must not call this.
std::vector<float> values_of(const sdk::Vector& tensor, Weights weights);

struct Conv {
  Window window = Window::kSame;
  uint32_t inputs = 0;
  uint32_t outputs = 0;
  sdk::Vector weight;  // [outputs, inputs, side, side]
  sdk::Vector bias;    // [outputs]
};

// GroupNorm. As a step of its own, and in a Residual, SiLU follows it.
struct Norm {
  uint32_t channels = 0;
  uint32_t groups = 0;
  sdk::Vector gain;
  sdk::Vector bias;
};

// shortcut(x) + conv2(SiLU(norm2(conv1(SiLU(norm1(x))))))
struct Residual {
  Norm norm1;
  Conv conv1;
  Norm norm2;
  Conv conv2;
  Conv shortcut;  // pointwise; with no outputs it is the identity

  bool has_shortcut() const { return shortcut.outputs != 0; }
};

// x + out(softmax(query(n) key(n)^T / sqrt(channels)) value(n)) with n = norm(x): one head over all pixels, no SiLU.
struct Attention {
  Norm norm;
  Conv query;  // all four are pointwise
  Conv key;
  Conv value;
  Conv out;
};

struct Step {
  std::variant<Conv, Norm, Residual, Attention> op;
  std::string stage;  // the name of its result ("down.0", "mid", "moments"), or empty
};

Shape shape_after(const Step& step, Shape input);

// What a row's values are normalised by, each [row_width].
struct RowStatistics {
  std::vector<float> mean;
  std::vector<float> deviation;
};

struct Vae {
  std::string family;         // "FLUX.2", for people
  std::vector<Step> encoder;  // 2p - 1 [H, W, 3] to the moments [H / scale, W / scale, 2 latent_channels]
  std::vector<Step> decoder;  // the latent [H / scale, W / scale, latent_channels] to [H, W, 3], about -1 to 1
  uint32_t latent_channels = 0;
  uint32_t scale = 0;  // pixels along one side of a latent cell
  uint32_t patch = 1;  // latent cells along one side of a row's patch

  // FLUX.2 has a batch norm; its siblings have none, and take (z - shift) * factor.
  sdk::Vector running_mean;
  sdk::Vector running_variance;
  double variance_epsilon = 0;
  double shift = 0;
  double factor = 1;
  // [latent_channels], or empty. Some take (z - latent_mean) / latent_deviation * factor instead.
  std::vector<double> latent_mean;
  std::vector<double> latent_deviation;

  bool is_bf16 = true;  // every tensor, so that rounding changes nothing

  uint32_t row_width() const { return latent_channels * patch * patch; }
  uint32_t patch_pixels() const { return scale * patch; }
  bool takes_idol_recipes() const { return running_mean.size != 0; }
  // A target holds one set of weights for each of these. The first is kStored.
  std::vector<Weights> weight_sets() const;
  // Planning must not call this.
  RowStatistics statistics(Weights weights) const;
};

}  // namespace tf::idol
