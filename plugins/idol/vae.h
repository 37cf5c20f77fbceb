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

// Every target computes with weights rounded to bf16, as Idol does. Planning must not call this.
std::vector<float> rounded_values(const sdk::Vector& tensor);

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

  uint32_t row_width() const { return latent_channels * patch * patch; }
  uint32_t patch_pixels() const { return scale * patch; }
  // Planning must not call this.
  RowStatistics statistics() const;
};

}  // namespace tf::idol
