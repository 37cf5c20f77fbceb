#include "host/verify/stored_weights.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <set>
#include <string>
#include <string_view>
#include <utility>

#include "core/checkpoint/checkpoint.h"
#include "core/models/latent/instance.h"

namespace tf::host::verification {
namespace {

// `bits` less their lowest `dropped`, to nearest and ties to even.
uint32_t rounded(uint32_t bits, int dropped) {
  if (dropped <= 0) return bits;
  return (bits + (1U << (dropped - 1)) - 1 + (bits >> dropped & 1)) >> dropped << dropped;
}

// With bf16's eight significant bits, in the tensor's own type.
std::string rounded_to_bf16(const tf_tensor& tensor) {
  std::string bytes(static_cast<const char*>(tensor.data), tensor.bytes);
  const size_t width = std::string_view(tensor.dtype) == "F32" ? 4 : 2;
  for (size_t at = 0; at < bytes.size(); at += width) {
    uint32_t bits = 0;
    std::memcpy(&bits, &bytes[at], width);
    // A subnormal half has fewer than its 11 significant bits.
    bits = rounded(bits, width == 4 ? 16 : std::min<int>(std::bit_width(bits & 0x7FFFU), 11) - 8);
    std::memcpy(&bytes[at], &bits, width);
  }
  return bytes;
}

// Null unless that changes most of them, and so some of the encoder's.
std::shared_ptr<const core::Checkpoint> with_rounded(const core::LatentPlan& plan, bool matrices) {
  const std::set<std::string_view> unread(plan.report.unclaimed_tensors.begin(), plan.report.unclaimed_tensors.end());
  const auto checkpoint = std::make_shared<core::Checkpoint>(plan.checkpoint->path());
  size_t count = 0;
  size_t changed = 0;
  for (const tf_tensor& tensor : checkpoint->tensors()) {
    if ((tensor.rank > 1) != matrices || unread.contains(tensor.name)) continue;
    ++count;
    if (const std::string_view dtype = tensor.dtype; dtype != "F32" && dtype != "F16") continue;
    std::string bytes = rounded_to_bf16(tensor);
    if (std::memcmp(bytes.data(), tensor.data, bytes.size()) == 0) continue;
    ++changed;
    checkpoint->substitute(tensor.name, std::move(bytes));
  }
  return 4 * changed > 3 * count ? checkpoint : nullptr;
}

}  // namespace

void check_stored_weights(Report& report, core::LatentPlan plan, const core::ModelOptions& options,
                          const core::Picture& picture) {
  plan.config = {TF_LATENT_CONFIG_SIZE, TF_LATENT_ENCODE, TF_PRECISION_FP32, picture.pixels.size() / picture.channels};
  const auto encode = [&](std::shared_ptr<const core::Checkpoint> checkpoint) {
    core::LatentPlan other = plan;
    other.checkpoint = std::move(checkpoint);
    return core::LatentInstance(other, options.memory_bytes).encode({picture, {}, {}, {}}, {}).latent.rows.values;
  };
  const std::vector<float> rows = encode(plan.checkpoint);
  for (const auto& [label, matrices] : {std::pair{"matrices", true}, std::pair{"vectors", false}}) {
    if (auto checkpoint = with_rounded(plan, matrices)) {
      const bool differ = encode(std::move(checkpoint)) != rows;
      report.check(label, differ,
                   differ ? "rounding them to bf16 changes the rows" : "the plugin rounds them to bf16 under fp32");
    } else {
      report.untested(label, "rounding to bf16 would change few of them");
    }
  }
}

}  // namespace tf::host::verification
