#include "sdk/fused/case.h"

#include <algorithm>
#include <cmath>
#include <deque>

#include "sdk/contract/op.h"
#include "sdk/contract/weights.h"
#include "sdk/model/blocks.h"

namespace tf::sdk::fused {
namespace {

using contract::Buffer;
using contract::Layout;
using contract::Table;
using contract::Tensor;
using contract::Trial;

// One row through Mamba, MoE, attention, Mamba and MoE, which is two launches. The matrices take the formats in turn.
// rows: the steps, of which all but the last are replayed; n: the hidden size; k: an expert's width; variant: top_k.
class FiveBlocks {
 public:
  FiveBlocks(Trial& trial, const Tuning& tuning, bool hopper)
      : trial_(trial), tuning_(tuning), hopper_(hopper), hidden_(trial.shape().n), next_format_(trial.shape().variant) {
    blocks_ = {mamba(), moe(), attention(), mamba(), moe()};
  }

  void run() {
    Table by_age = trial_.rows("x", hidden_, -1, 1);
    trial_.plant(by_age);
    Table x(1, hidden_);
    std::ranges::copy(by_age[0], x[0].begin());
    const Tensor residual = trial_.state(x, Layout::kRows);
    Steps fused;
    const Builder measured = lower({}, as_rows(residual), fused);

    Rig& rig = trial_.rig();
    const Buffer weights(rig, Buffer::Use::kScratch, measured.program.weights.arena.peak());
    const Buffer lasting(rig, Buffer::Use::kScratch, measured.lasting.peak(), 0);
    Table state = trial_.random("state", 1, measured.program.lane_state.peak() / sizeof(float), -1, 1);
    state.values[0] = 0;  // the page table
    Table pages = trial_.random("pages", 1, measured.program.page_pool.peak() / sizeof(uint16_t), -1, 1);
    trial_.round(pages, contract::Type::kBF16);
    const Builder build = lower({.weights = Arena(weights.data()),
                                 .lasting = Arena(lasting.data()),
                                 .scratch = Arena(trial_.scratch(measured.scratch.peak())),
                                 .lane_state = Arena(trial_.state(state).data),
                                 .page_pool = Arena(trial_.state(pages, Layout::kBf16).data)},
                                as_rows(residual), fused);
    load(build);
    if (std::ranges::count_if(fused, &Step::as<LoneRow>) != 2) throw contract::Failure("the blocks were not fused");

    // An odd number of steps starts the stream, and an even one wraps around the conv's ring.
    const uint32_t steps = trial_.shape().rows;
    const contract::Window window{.rows = 1, .position = steps % 2 == 1 ? steps - 1 : 36, .replay_rows = steps - 1};
    const Pass pass = pass_of(trial_, Role::kDecode, contract::batch_of({window}));
    trial_.run([&] { run_steps(fused, pass); }, [&] { run_steps(build.steps, pass); });
    if (!lasting.guards_whole()) throw contract::Failure("the exchange was overrun");

    const auto is_finite = [](const Table& table) {
      return std::ranges::all_of(table.values, [](float value) { return std::isfinite(value); });
    };
    const Table got = trial_.read(residual);
    trial_.judge(got, hidden_, [&](uint32_t /*row*/) {
      if (got.values == x.values) return "the blocks added nothing";
      return is_finite(got) == is_finite(x) ? "" : "the outputs are not finite exactly when the inputs are";
    });
  }

 private:
  using Rig = contract::Rig;

  Format format() { return tuning_.formats[next_format_++ % tuning_.formats.size()]; }
  static Matrix matrix(Format format, uint32_t rows, uint32_t cols) { return {"", format, rows, cols}; }
  Matrix matrix(uint32_t rows, uint32_t cols) { return matrix(format(), rows, cols); }

  Vector vector(uint32_t size, float low, float high) {
    const Table& table =
        vectors_.emplace_back(trial_.random("vector" + std::to_string(vectors_.size()), 1, size, low, high));
    return {Format::kF32, size, reinterpret_cast<const std::byte*>(table.values.data())};
  }

  Block mamba() {
    const uint32_t inner = 2 * hidden_;
    const uint32_t head_dim = hidden_ > 256 ? 64 : 16;
    const uint32_t heads = inner / head_dim;
    const uint32_t groups = hidden_ == kMostHidden ? 8 : 4;
    const uint32_t state_size = hidden_ > 256 ? 128 : 72;
    const uint32_t channels = inner + 2 * groups * state_size;
    return {vector(hidden_, 0, 0.1F),
            Mamba{heads, head_dim, groups, state_size, kConvTaps, matrix(inner + channels + heads, hidden_),
                  vector(kConvTaps * channels, -1, 1), vector(channels, -1, 1), vector(heads, -3, 0),
                  vector(heads, -1, 1), vector(heads, -2, 2), vector(inner, 0, 0.1F), matrix(hidden_, inner)}};
  }

  Block moe() {
    const uint32_t top_k = trial_.shape().variant;
    const uint32_t experts = top_k + 5;
    const uint32_t latent = std::min(hidden_, 1024U);
    const auto mlp = [&](uint32_t width, uint32_t hidden) {
      const Format both = format();
      return Mlp{matrix(both, width, hidden), std::nullopt, matrix(both, hidden, width)};
    };
    return {vector(hidden_, 0, 0.1F), Moe{.top_k = top_k,
                                          .routed_scale = 2.5F,
                                          .router = matrix(experts, hidden_),
                                          .router_bias = vector(experts, 0, 0.5F),
                                          .latent_in = matrix(latent, hidden_),
                                          .latent_out = matrix(hidden_, latent),
                                          .experts = std::vector(experts, mlp(trial_.shape().k, latent)),
                                          .shared = mlp(hidden_ + 1280, hidden_)}};
  }

  // An odd top_k gives q, k and v one format, which makes them one GEMM.
  Block attention() {
    const Matrix queries = matrix(hidden_, hidden_);
    const auto narrow = [&] {
      return matrix(trial_.shape().variant % 2 == 1 ? queries.format : format(), 256, hidden_);
    };
    return {vector(hidden_, 0, 0.1F),
            Attention{hidden_ / 128, 2, 128, {}, queries, narrow(), narrow(), matrix(hidden_, hidden_)}};
  }

  Builder lower(const Memory& memory, const Rows& residual, Steps& fused) const {
    Builder build(Where::kCuda, {}, kPageTokens, memory, {});
    build.norm_epsilon = 1e-5F;
    build.stage_prefix = "block.";
    build.program.residual = residual;
    for (const Block& block : blocks_) {
      build.scratch.rewind(0);
      block.lower(build, residual);
    }
    fused = fuse_blocks(build, build.steps, tuning_);
    return build;
  }

  void load(const Builder& build) const {
    const Rig& rig = trial_.rig();
    for (const auto& [stored, to] : build.program.weights.stacks) {
      const PackedMatrix from = contract::Weights::of(trial_, to.format, stored.size(), to.rows, to.cols).packed();
      rig.copy(const_cast<std::byte*>(to.data), from.data, stored.size() * to.matrix_bytes());
      rig.copy(const_cast<float*>(to.scales), from.scales, stored.size() * sizeof(float));
    }
    for (const Upload& upload : build.uploads) {
      std::vector<std::byte> host(upload.bytes);
      upload.fill(host.data());
      rig.copy(upload.to, host.data(), host.size());
    }
  }

  void run_steps([[maybe_unused]] const Steps& steps, [[maybe_unused]] const Pass& pass) const {
#ifdef TF_WITH_CUDA
    cuda::Queue own = queue(trial_);
    own.hopper = hopper_;
    for (const Step& step : steps) {
      if (!step.stage && step.serves(pass)) step.run(own, pass);
    }
#endif
  }

  Trial& trial_;
  const Tuning& tuning_;
  [[maybe_unused]] const bool hopper_;
  const uint32_t hidden_;
  uint32_t next_format_;
  std::deque<Table> vectors_;
  std::vector<Block> blocks_;
};

}  // namespace

void add_cases(contract::Cases& cases, const Tuning& tuning) {
  for (const bool hopper : {false, true}) {
    const std::string kernel = hopper ? "hopper_fused_row" : "fused_row";
    cases.add(Where::kCuda, {.name = kernel,
                             .body = [=](Trial& trial) { FiveBlocks(trial, tuning, hopper).run(); },
                             .kernels = {kernel + "<*>"},
                             .served = {{8, 256, 256, 2},
                                        {1, 512, 768, 3},
                                        {32, 1536, 512, 1},
                                        {9, 256, 256, 32},
                                        {2, kMostHidden, 2560, 9},
                                        {1, kMostHidden, 2816, 22}},
                             .small = {{10, 256, 256, 2}, {1, 512, 512, 3}, {1, 256, 256, 1}, {2, 256, 256, 4}},
                             .nan_rule = "those of the kernels that it replaces",
                             .margin = {.reason = "its sums are those of the kernels that it replaces"},
                             .replaces = {"linear.BF16.decode", "mamba_conv.decode", "mamba_scan.decode", "rms_norm",
                                          "gated_norm", "combine"},
                             .least_capability = 90});
  }
}

}  // namespace tf::sdk::fused
