#include <algorithm>
#include <numeric>
#include <vector>

#include "sdk/ops/activation/cpu.h"
#include "sdk/ops/combine/cpu.h"
#include "sdk/ops/route/cpu.h"
#include "sdk/targets/cpu/mixer.h"
#include "sdk/targets/cpu/products.h"

namespace tf::sdk::cpu {
namespace {

// A slot is one of a row's top_k choices; its place is its row among all slots, once sorted by expert.
struct MoeBuffers {
  Rows logits;   // [rows, experts]
  Rows weights;  // [rows, top_k]
  Rows latent;   // [rows, expert input]
  Rows placed;   // [places, expert input]: the experts' inputs, and later their outputs
  Rows inner;    // [places, expert width]
  Rows shared;   // [rows, hidden]

  MoeBuffers(const Moe& moe, size_t rows, Scratch& scratch)
      : logits(scratch.take(rows, moe.router.rows)),
        weights(scratch.take(rows, moe.top_k)),
        latent(scratch.take(rows, moe.experts.front().up.cols)),
        placed(scratch.take(rows * moe.top_k, moe.experts.front().up.cols)),
        inner(scratch.take(rows * moe.top_k, moe.experts.front().up.rows)),
        shared(scratch.take(rows, moe.router.cols)) {}
};

class MoeMixer final : public Mixer {
 public:
  MoeMixer(const Moe& moe, const Setting& setting)
      : moe_(moe), router_(moe), shared_(moe.shared ? lower(*moe.shared, setting) : nullptr) {}

  void run(const Pass& pass, Rows input, Rows output) override {
    Scratch scratch = pass.scratch;
    const MoeBuffers buffers(moe_, input.count, scratch);
    multiply(pass.pool, moe_.router, input, buffers.logits);
    chosen_.resize(input.count * moe_.top_k);
    for (size_t row = 0; row < input.count; ++row) {
      router_.route(buffers.logits[row], slots_of(chosen_, row), buffers.weights[row]);
    }

    if (moe_.latent_in && moe_.latent_out) {
      multiply(pass.pool, *moe_.latent_in, input, buffers.latent);
      run_experts(pass, buffers, buffers.latent, buffers.latent);
      multiply(pass.pool, *moe_.latent_out, buffers.latent, output);
    } else {
      run_experts(pass, buffers, input, output);
    }

    if (shared_) {
      shared_->run({pass.runs, pass.pool, scratch}, input, buffers.shared);
      add(buffers.shared, output);
    }
  }

  std::span<const uint32_t> chosen_experts() const override { return chosen_; }
  uint64_t distinct_experts() const override { return distinct_experts_; }

 private:
  std::span<uint32_t> slots_of(std::vector<uint32_t>& slots, size_t row) const {
    return std::span(slots).subspan(row * moe_.top_k, moe_.top_k);
  }

  // Each expert's weights are read once, for all the rows that chose it. `output` may be `input`.
  void run_experts(const Pass& pass, const MoeBuffers& buffers, Rows input, Rows output) {
    std::vector<uint32_t> starts(moe_.experts.size() + 1);
    for (const uint32_t expert : chosen_) ++starts[expert + 1];
    std::partial_sum(starts.begin(), starts.end(), starts.begin());

    std::vector<Product> ups;
    std::vector<Product> downs;
    for (size_t expert = 0; expert < moe_.experts.size(); ++expert) {
      const size_t count = starts[expert + 1] - starts[expert];
      if (count == 0) continue;
      const Rows placed = buffers.placed.slice(starts[expert], count);
      const Rows inner = buffers.inner.slice(starts[expert], count);
      ups.push_back({&moe_.experts[expert].up, placed, inner});
      downs.push_back({&moe_.experts[expert].down, inner, placed});
    }
    if (pass.is_round()) distinct_experts_ += ups.size();

    std::vector<uint32_t> places(chosen_.size());
    for (size_t slot = 0; slot < chosen_.size(); ++slot) {
      places[slot] = starts[chosen_[slot]]++;
      std::ranges::copy(input[slot / moe_.top_k], buffers.placed[places[slot]].begin());
    }

    multiply(pass.pool, ups);
    pass.pool.for_each(places.size(), buffers.inner.width, [&](size_t place) { relu2(buffers.inner[place]); });
    multiply(pass.pool, downs);
    pass.pool.for_each(output.count, moe_.top_k * output.width, [&](size_t row) {
      combine(buffers.placed, slots_of(places, row), buffers.weights[row], output[row]);
    });
  }

  const Moe& moe_;
  Router router_;
  std::unique_ptr<Mixer> shared_;
  std::vector<uint32_t> chosen_;
  uint64_t distinct_experts_ = 0;
};

}  // namespace

MixerBytes measure(const Moe& moe) {
  return {.scratch = scratch_bytes<MoeBuffers>(moe) + (moe.shared ? measure(*moe.shared).scratch : 0)};
}

std::unique_ptr<Mixer> lower(const Moe& moe, const Setting& setting) {
  return std::make_unique<MoeMixer>(moe, setting);
}

}  // namespace tf::sdk::cpu
