#include "sdk/fused/lone_rounds.h"

#include <optional>
#include <span>
#include <tuple>
#include <utility>

#include "sdk/ops/attention/append_kv.h"
#include "sdk/ops/attention/attention.h"
#include "sdk/ops/combine.h"
#include "sdk/ops/gated_norm.h"
#include "sdk/ops/mamba/conv_scan.h"

namespace tf::sdk::fused {
namespace {

using Block = std::span<const Step>;

// The steps' ops, if they are exactly these and have the SDK's kernels.
template <typename... Ops>
std::optional<std::tuple<Ops...>> ops_of(Block steps) {
  if (steps.size() != sizeof...(Ops) || std::ranges::any_of(steps, &Step::replaced)) return std::nullopt;
  return [&]<size_t... kAt>(std::index_sequence<kAt...>)->std::optional<std::tuple<Ops...>> {
    if (((steps[kAt].template as<Ops>() == nullptr) || ...)) return std::nullopt;
    return std::tuple<Ops...>{*steps[kAt].template as<Ops>()...};
  }
  (std::index_sequence_for<Ops...>());
}

// The phases of one launch, and where in the exchange their vectors lie.
struct Launch {
  std::vector<Phase> phases;
  std::vector<Scan> scans;
  Steps replaced;
  uint32_t words = 0;
  uint32_t residual = kNotExchanged;
  bool holds_residual = false;
  std::optional<size_t> last_moe;  // its first phase, until the next block has begun

  // Returns where the result is published.
  uint32_t add(Phase phase, uint32_t result_words = 0) {
    if (result_words > 0) phase.to = std::exchange(words, words + result_words);
    phases.push_back(phase);
    return phase.to;
  }

  void norm(const RmsNorm& op) {
    add({.constants = op.gain,
         .plain = op.input.data,
         .from = residual,
         .factor = op.epsilon,
         .width = uint16_t(op.input.width),
         .chunks = uint16_t(op.input.stride / kChunk),
         .kind = Kind::kNorm,
         .normalizes = true});
  }

  // One that is `kept` is for later kernels, or if it adds, for the next that does.
  uint32_t product(const Linear& op, bool kept = false, uint8_t place = 0) {
    const bool integers = cuda::sums_integers(op);
    const bool adds = op.epilogue == Epilogue::kAdd;
    const Phase phase{.constants = op.weights.data,
                      .scales = op.weights.scales,
                      .plain = adds || kept ? op.sums.data : nullptr,
                      .width = uint16_t(op.groups.experts),
                      .tiles = uint16_t(op.weights.tiles()),
                      .chunks = uint16_t(op.weights.chunks()),
                      .kind = Kind::kProduct,
                      .format = op.weights.format,
                      .epilogue = op.epilogue,
                      .slices = uint8_t(integers ? op.weights.chunks() / 2 : cuda::decode_slices(op)),
                      .top_k = uint8_t(op.groups.top_k),
                      .place = place,
                      .gathers = op.gather,
                      .integers = integers,
                      .loads_residual = adds && !std::exchange(holds_residual, true)};
    const uint32_t to = add(phase, kept ? 0 : phase.all_tiles() * kTileRows / (gives_operand(op.epilogue) ? 2 : 1));
    if (adds) residual = to;
    return to;
  }

  void pairs(uint32_t from, uint16_t phases_on) { add({.from = from, .tiles = phases_on, .kind = Kind::kPairs}); }

  // Adds a product, and runs the phases that add_others() adds beside it.
  template <typename AddOthers>
  uint32_t product_beside(const Linear& op, bool kept, uint8_t place, AddOthers add_others) {
    const uint32_t to = product(op, kept, place);
    const size_t count = phases.size();
    add_others();
    phases[count - 1].asides = phases.size() - count;
    return to;
  }
};

class Fuser {
 public:
  Fuser(Builder& build, const Tuning& tuning) : build_(build), tuning_(tuning) {}

  // One block's steps, which end as its norm's output dies.
  void add(Block block) {
    // A drafter may have added steps after the block before.
    for (; !block.empty() && block[0].as<RmsNorm>() == nullptr; block = block.subspan(1)) keep(block[0]);
    if (open_.phases.size() + kMostBlockPhases > kMostPhases || open_.scans.size() == kMostScans) close();
    if (add_mamba(block) || add_moe(block)) {
      open_.replaced.insert(open_.replaced.end(), block.begin(), block.end());
    } else if (!add_attention(block)) {
      for (const Step& step : block) keep(step);
    }
  }

  Steps finish() {
    close();
    Exchange exchange;
    for (const auto& [place, launch] : launches_) exchange.words = std::max(exchange.words, launch.words);
    exchange.halves = build_.lasting.take<uint32_t>(2 * size_t{exchange.words});
    exchange.turns = build_.lasting.take<uint32_t>(Exchange::kMostBlocks);
    for (const auto& [place, launch] : launches_) {
      const Row row{uploaded(launch.phases), uploaded(launch.scans), uint32_t(launch.phases.size()),
                    uint32_t(launch.scans.size()), exchange};
      steps_[place] = build_.make("lone_row", LoneRow{row, launch.phases, tuning_, launch.replaced});
    }
    return std::move(steps_);
  }

 private:
  template <typename T>
  const T* uploaded(const std::vector<T>& list) {
    return build_.upload<T>(build_.lasting, list.size(), [list] { return list; });
  }

  void keep(const Step& step) {
    close();
    steps_.push_back(step);
  }

  // A projection or two alone are faster as they were.
  void close() {
    constexpr size_t kFewestSteps = 5;
    Launch launch = std::exchange(open_, {});
    if (launch.replaced.size() < kFewestSteps) {
      steps_.insert(steps_.end(), launch.replaced.begin(), launch.replaced.end());
      return;
    }
    launches_.emplace_back(steps_.size(), std::move(launch));
    steps_.emplace_back();
  }

  bool serves(const Linear& op) const {
    return std::ranges::count(tuning_.formats, op.weights.format) > 0 &&
           op.weights.tiles() * std::max(op.groups.top_k, 1U) < 1U << 14 && op.input.stride <= kMostColumns;
  }

  // Whether a block with this norm and last GEMM goes from the residual stream back to it.
  bool serves(const RmsNorm& norm, const Linear& last) const {
    return norm.input.data == build_.program.residual.data && norm.input.stride <= kMostHidden && serves(last) &&
           last.epilogue == Epilogue::kAdd && last.sums.data == norm.input.data;
  }

  bool reads(const Linear& op, const Operand& input, Epilogue epilogue) const {
    return serves(op) && op.input.data == input.data && op.epilogue == epilogue;
  }

  // Adds a block's norm, which a dense product follows. See Tuning::called_kib.
  void begin_block(const RmsNorm& norm) {
    const size_t product = open_.phases.size() + 1;
    uint16_t called = 0;
    const auto* kib = tuning_.called_kib.begin();
    for (size_t i = std::exchange(open_.last_moe, {}).value_or(product); i < open_.phases.size(); ++i) {
      Phase& phase = open_.phases[i];
      if (phase.kind != Kind::kNorm && phase.kind != Kind::kRoute && phase.kind != Kind::kCombine) continue;
      phase.call = {called, uint16_t(called + *kib++), uint8_t(product - i)};
      called = phase.call.end_kib;
    }
    open_.norm(norm);
  }

  bool add_mamba(Block block) {
    const auto ops = ops_of<RmsNorm, Linear, MambaConvScan, GatedNorm, Linear>(block);
    if (!ops) return false;
    const auto& [norm, in, mixer, gated, out] = *ops;
    const uint32_t inner = gated.input.width;
    const uint32_t group_width = inner / gated.groups;
    if (!serves(norm, out) || !reads(in, norm.output, Epilogue::kStore) || mixer.scan.head_dim > kMostHeadDim ||
        group_width % kChunk != 0 || group_width > kMostGroupWidth) {
      return false;
    }
    begin_block(norm);
    const uint32_t projected = open_.product(in);
    const uint32_t scanned =
        open_.add({.from = projected, .width = uint16_t(open_.scans.size()), .kind = Kind::kScan}, inner);
    open_.scans.push_back({mixer.conv, mixer.scan});
    open_.add({.constants = gated.gain,
               .from = scanned,
               .factor = gated.epsilon,
               .width = uint16_t(group_width),
               .chunks = uint16_t(inner / kChunk),
               .kind = Kind::kNorm});
    open_.product(out);
    return true;
  }

  bool add_moe(Block block) {
    const auto ops = ops_of<RmsNorm, Linear, Linear, Linear, Route, Linear, Linear, Linear, Combine, Linear>(block);
    if (!ops) return false;
    const auto& [norm, router, latent_in, shared_up, route, shared_down, up, down, combine, latent_out] = *ops;
    // The experts' inputs lie after the block's and the shared expert's. An SM may have tiles of two experts.
    const uint32_t place = divide_up(std::max(norm.output.stride, shared_down.input.stride), 2 * kChunk);
    if (!serves(norm, latent_out) || !serves(norm, shared_down) || !reads(router, norm.output, Epilogue::kStore) ||
        !reads(latent_in, norm.output, Epilogue::kOperand) || !reads(shared_up, norm.output, Epilogue::kReluSquared) ||
        !reads(up, latent_in.operand, Epilogue::kReluSquared) || !reads(down, up.operand, Epilogue::kStore) ||
        route.scoring != Scoring::kSigmoid || route.expert_groups != 1 ||
        place * 2 * kChunk + std::max({up.input.stride, 2 * down.input.stride, down.sums.stride}) > kHeldColumns) {
      return false;
    }
    const auto top_k = uint8_t(route.top_k);
    begin_block(norm);
    open_.last_moe = open_.phases.size() - 1;
    const uint32_t logits = open_.product(router);
    open_.phases.back().normalizes = true;
    const uint32_t latent = open_.product(latent_in);
    const Phase routing{.constants = route.bias,
                        .plain = route.distinct_experts,
                        .from = logits,
                        .factor = route.scale,
                        .width = uint16_t(route.logits.width),
                        .kind = Kind::kRoute,
                        .top_k = top_k,
                        .normalizes = route.normalize};
    // The shared expert's halves fill the waits for the routing and for the experts' outputs.
    const uint32_t shared = open_.product_beside(shared_up, false, 0, [&] {
      open_.add(routing);
      open_.pairs(latent, 1);
    });
    const uint32_t activated = open_.product_beside(up, false, place, [&] { open_.pairs(shared, 3); });
    open_.pairs(activated, 1);
    const uint32_t outputs = open_.product(down, false, place);
    const Phase sum{
        .from = outputs, .chunks = uint16_t(down.sums.stride / kChunk), .kind = Kind::kCombine, .top_k = top_k};
    open_.product_beside(shared_down, true, 0, [&] { open_.pairs(open_.add(sum, sum.chunks * kChunk / 2), 1); });
    open_.product(latent_out, false, place);
    return true;
  }

  // Its projections end one launch and start the next.
  bool add_attention(Block block) {
    if (block.size() < 5 || block.size() > 7) return false;
    const Block projections = block.subspan(1, block.size() - 4);  // q, k and v, of which neighbours may be one GEMM
    const Block rest = block.last(3);
    const auto first = ops_of<RmsNorm>(block.first(1));
    const auto last = ops_of<AppendKv, Attend, Linear>(rest);
    if (!first || !last) return false;
    const auto& norm = std::get<RmsNorm>(*first);
    const auto& out = std::get<Linear>(*last);
    const auto projects = [&](const Step& step) {
      return !step.replaced && step.as<Linear>() != nullptr && reads(*step.as<Linear>(), norm.output, Epilogue::kStore);
    };
    if (!serves(norm, out) || !std::ranges::all_of(projections, projects)) return false;
    begin_block(norm);
    for (const Step& step : projections) open_.product(*step.as<Linear>(), true);
    open_.replaced.insert(open_.replaced.end(), block.begin(), block.end() - 3);
    keep(rest[0]);
    keep(rest[1]);
    open_.add({.plain = out.input.data, .chunks = uint16_t(out.weights.chunks()), .kind = Kind::kOperand});
    open_.product(out);
    open_.replaced.push_back(rest[2]);
    return true;
  }

  Builder& build_;
  const Tuning& tuning_;
  Steps steps_;
  std::vector<std::pair<size_t, Launch>> launches_;  // with their places in steps_
  Launch open_;
};

}  // namespace

void run(const cuda::Queue& queue, const Pass& pass, const LoneRow& op) {
  if (op.tuning.launch(queue, pass, op)) return;
  for (const Step& step : op.replaced) step.run(queue, pass);
}

Steps fuse_blocks(Builder& build, const Steps& blocks, const Tuning& tuning) {
  Fuser fuser(build, tuning);
  Steps block;
  for (const Step& step : blocks) {
    if (!step.stage && (step.passes & kLoneRows) != 0) block.push_back(step);
    if (step.stage && step.name.ends_with(".output")) fuser.add(std::exchange(block, {}));
  }
  fuser.add(block);
  return fuser.finish();
}

void fuse_lone_rounds(Builder& build, const Tuning& tuning) {
  if (!build.on_cuda()) return;
  Program& program = build.program;
  const Steps blocks = fuse_blocks(build, program.blocks, tuning);
  if (std::ranges::any_of(blocks, &Step::as<LoneRow>)) program.own_rounds[1] = program.round(&blocks);
}

}  // namespace tf::sdk::fused
