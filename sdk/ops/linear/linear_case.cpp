#include <algorithm>
#include <array>
#include <numeric>
#include <utility>

#include "sdk/contract/op.h"
#include "sdk/contract/rig.h"
#include "sdk/contract/sums.h"
#include "sdk/contract/weights.h"
#include "sdk/ops/linear/cpu_quantized.h"
#include "sdk/ops/linear/linear.h"
#include "sdk/program/step_builder.h"

namespace tf::sdk::contract {
namespace {

// The last digit of a shape's variant: an Epilogue, or kGathered for kStore. Experts gather from kOperand on.
enum Ending : uint8_t { kStore, kAdd, kOperand, kReluSquared, kGathered };

constexpr uint32_t routed(uint32_t experts, uint32_t top_k, Ending ending) {
  return 1000 * experts + 10 * top_k + ending;
}

// The CUDA kernel under test. The first three are held to kSliced's bytes in a round, and to kTiled's in prefill.
enum class Gemm : uint8_t { kSliced, kTiled, kHopper, kInteger };

struct Launch {
  bool decode;
  Gemm kernel;

  Gemm model() const { return kernel == Gemm::kInteger ? kernel : decode ? Gemm::kSliced : Gemm::kTiled; }
};

bool all_finite(std::span<const float> values) {
  return std::ranges::all_of(values, [](float value) { return std::isfinite(value); });
}

// What a row of Q4_K or Q5_K decodes to when its codes are zero. The other formats have no offsets.
std::vector<float> offsets_of(const Matrix& matrix, uint32_t row) {
  if (matrix.format != Format::kQ4_K && matrix.format != Format::kQ5_K) return {};
  constexpr size_t kScaleBytes = 16;
  std::vector<std::byte> blocks(row_bytes(matrix.format, matrix.cols));
  for (size_t i = 0; i < blocks.size(); i += block_bytes(matrix.format)) {
    std::copy_n(matrix.data + row * blocks.size() + i, kScaleBytes, &blocks[i]);
  }
  std::vector<float> offsets(matrix.cols);
  decode_row({"", matrix.format, 1, matrix.cols, blocks.data()}, 0, offsets.data());
  return offsets;
}

// One trial. Each row meets `top_k` matrices, and its inputs and outputs hold them side by side.
class Multiplication {
 public:
  Multiplication(Trial& trial, Format format, Launch launch, bool flips_rounding)
      : trial_(trial),
        launch_(launch),
        rows_(trial.shape().rows),
        n_(trial.shape().n),
        k_(trial.shape().k),
        routed_(trial.shape().variant >= 1000),
        top_k_(routed_ ? trial.shape().variant / 10 % 100 : 1),
        experts_(routed_ && !trial.exact_sums() ? trial.shape().variant / 1000 : top_k_),
        ending_(trial.exact_sums() ? kStore : Ending(trial.shape().variant % 10)),
        shares_input_(!routed_ || ending_ >= kOperand),
        rounds_weights_(trial.on_cuda() != flips_rounding && !cuda_integers()),
        cpu_integers_(!trial.on_cuda() && cpu::sums_integers(format)),
        weights_(Weights::of(trial, format, experts_, n_, k_)) {}

  void run() {
    choose_experts();
    make_inputs();
    const Table y = launch();
    if ((cuda_integers() || cpu_integers_) && !all_finite(x_.values)) {
      return trial_.judge(y, k_, [&](uint32_t row) {
        return all_finite(y[row]) == all_finite(x_[row]) ? "" : "the row is not finite exactly when its input is";
      });
    }
    // Where neighbouring rows have other weights, decoding them is most of the cost.
    const Output output{.precision = precision_, .cost = (routed_ ? 4.0 : 1.0) * k_, .by_column = true};
    trial_.check(y, output,
                 [this, held = UINT64_MAX, weights = std::vector<float>(k_), offsets = std::vector<float>()](
                     uint32_t row, uint32_t column) mutable {
                   const uint32_t expert = chosen_[row * top_k_ + column / n_];
                   const uint64_t wanted = uint64_t{expert} * n_ + column % n_;
                   if (std::exchange(held, wanted) != wanted) {
                     weights_.unscaled_row(expert, column % n_, rounds_weights_, weights);
                     if (cpu_integers_) offsets = offsets_of(weights_.matrix(expert), column % n_);
                   }
                   return expected(row, column, weights, offsets, weights_.matrix(expert).scale());
                 });
  }

 private:
  bool cuda_integers() const { return launch_.kernel == Gemm::kInteger; }

  // Low numbers are favoured, so that some experts have several tasks and some none.
  void choose_experts() {
    for (uint32_t row = 0; row < rows_; ++row) {
      const uint64_t seed = random_bits(trial_.seed("experts"), trial_.first_row() + row);
      for (uint32_t i = 0; i < top_k_; ++i) {
        uint32_t expert = random_bits(seed, 2 * i) % (1 + random_bits(seed, 2 * i + 1) % experts_);
        while (std::count(chosen_.end() - i, chosen_.end(), expert) != 0) expert = (expert + 1) % experts_;
        chosen_.push_back(expert);
      }
    }
  }

  void make_inputs() {
    x_ = trial_.rows("x", shares_input_ ? k_ : top_k_ * k_, -1, 1);
    if (ending_ == kAdd) old_ = trial_.rows("old", top_k_ * n_, -4, 4);
    if (trial_.on_cuda()) trial_.round(x_, Type::kBF16);
    trial_.plant(x_);
    if (!trial_.exact_sums()) return;
    std::vector<float> weights(k_);
    weights_.unscaled_row(0, 0, rounds_weights_, weights);
    for (uint32_t row = 0; row < rows_; ++row) {
      const std::vector<float> values = exact_dot(trial_, weights, row, precision_);
      for (uint32_t i = 0; i < x_.width; ++i) x_[row][i] = values[i % k_];
    }
  }

  // Gives each (row, choice) its slot, as routing would.
  std::vector<uint32_t> group_by_expert(Role role, ExpertGroups& groups) const {
    std::vector<uint32_t> order(chosen_.size());
    std::iota(order.rbegin(), order.rend(), 0U);
    if (!routed_) return {order.rbegin(), order.rend()};
    std::ranges::stable_sort(order, {}, [&](uint32_t i) { return chosen_[i]; });
    std::vector<uint32_t> slots(order.size());
    std::vector<uint32_t> row_of_slot(order.size());
    std::vector<ExpertTask> experts;
    const uint32_t most_rows = trial_.on_cuda() ? task_rows(role) : rows_;
    for (uint32_t slot = 0; slot < order.size(); ++slot) {
      const uint32_t expert = chosen_[order[slot]];
      slots[order[slot]] = slot;
      row_of_slot[slot] = order[slot] / top_k_;
      if (experts.empty() || experts.back().expert != expert) experts.push_back({expert, slot, 0});
      ++experts.back().count;
    }
    std::vector<ExpertTask> tasks;
    for (const ExpertTask& all : experts) {
      for (uint32_t i = 0; i * most_rows < all.count; ++i) tasks.push_back(nth_task(all, i, most_rows));
    }
    groups.experts = experts_;
    groups.top_k = top_k_;
    tasks.resize(groups.most_tasks(rows_, role));
    groups.tasks = trial_.input(tasks);
    groups.row_of_slot = trial_.input(row_of_slot);
    return slots;
  }

  static Table by_slot(const Table& by_row, const std::vector<uint32_t>& slots) {
    Table table(slots.size(), by_row.values.size() / slots.size());
    for (size_t i = 0; i < slots.size(); ++i) {
      std::copy_n(&by_row.values[i * table.width], table.width, table[slots[i]].begin());
    }
    return table;
  }

  // Returns the outputs by row.
  Table launch() {
    const Pass pass = pass_of(trial_, launch_.decode ? Role::kDecode : Role::kPrefill);
    Linear linear{.weights = weights_.packed(),
                  .epilogue = ending_ == kGathered ? Epilogue::kStore : static_cast<Epilogue>(ending_),
                  .gather = routed_ && shares_input_};
    const std::vector<uint32_t> slots = group_by_expert(pass.role, linear.groups);
    const Tensor y = ending_ == kAdd ? trial_.state(by_slot(old_, slots), Layout::kRows)
                                     : trial_.output(slots.size(), n_,
                                                     gives_operand(linear.epilogue) ? Layout::kOperand : Layout::kRows);
    linear.input = as_operand(trial_.input(shares_input_ ? x_ : by_slot(x_, slots), Layout::kOperand));
    if (gives_operand(linear.epilogue)) {
      linear.operand = as_operand(y);
    } else {
      linear.sums = as_rows(y);
    }

    if (cuda_integers()) {
      // The chain has a term for each block, and then the scale.
      precision_ = {y.type(), 1.0 + linear.weights.chunks() / 2.0 + 1, epilogue_rounds()};
    } else if (trial_.on_cuda()) {
      // A slice's chain, then the slices in order. The scale, and what is added, take one fused rounding.
      const uint32_t chain = std::min(k_, divide_up(linear.weights.chunks(), slices(linear)) * kChunk);
      precision_ = {y.type(), tensor_core_depth(chain) + slices(linear), epilogue_rounds()};
    } else if (cpu_integers_) {
      // The chain has at most two terms a run. Before it: the sum's conversion, its product with the step, the offset's
      // product, and the reference's own rounding of a weight. After it: the scale and what is added.
      precision_.depth = 2.0 * k_ / cpu::QuantizedRun::kValues + 6;
    } else {
      // At worst one chain through a tile of 1,024 columns, its product with the scale, and a chain of the tiles.
      precision_.depth = std::min(k_, 1024U) + 2 + std::ceil(k_ / 1024.0);
    }
    if (trial_.on_cuda() && !trial_.tests_replacement()) {
      run_named_kernel(pass, linear);
    } else {
      run_op(trial_, pass, planned(linear));
    }

    Table got = trial_.read(y);
    if (!routed_) return got;
    Table by_row(rows_, top_k_ * n_);
    for (size_t i = 0; i < slots.size(); ++i) std::ranges::copy(got[slots[i]], &by_row.values[i * n_]);
    return by_row;
  }

  double epilogue_rounds() const { return ending_ == kReluSquared ? 3 : ending_ == kOperand ? 1 : 0; }

  // What rounding the inputs to 16-bit integers may cost. A block's two sums, of the high and the low
  // bytes, are rounded before they meet, and each byte may add 128 units that the other takes back.
  double integer_error(const float* x, std::span<const float> weights) const {
    double error = 0;
    for (uint32_t first = 0; first < k_; first += 256) {
      float largest = 0;
      for (uint32_t i = first; i < first + 256; ++i) largest = std::fmax(largest, std::fabs(x[i]));
      if (largest == 0 || std::isinf(largest)) continue;
      const double unit = std::ldexp(1.0, std::ilogb(largest * (1 + 0x1p-7)) - 14);
      for (uint32_t i = first; i < first + 256; ++i) {
        const double rounded = std::fmod(x[i], unit) != 0 ? unit / 2 : 0;
        error += std::fabs(weights[i]) *
                 (rounded + kRound * (std::fabs(x[i]) + 2 * std::min(128 * unit, std::fabs(x[i]) + rounded)));
      }
    }
    return error;
  }

  // The same on the CPU, where an input moves by at most half its run's unit. A weight's offset is summed apart from
  // the rest of it, which may be as much larger, so roundings are relative to both.
  double cpu_integer_error(const float* x, std::span<const float> weights, std::span<const float> offsets) const {
    constexpr uint32_t kRun = cpu::QuantizedRun::kValues;
    const double relative = gamma(precision_.depth);
    double error = 0;
    for (uint32_t first = 0; first < k_; first += kRun) {
      float largest = 0;
      for (uint32_t i = first; i < first + kRun; ++i) largest = std::max(largest, std::fabs(x[i]));
      if (largest == 0) continue;
      const double unit = std::ldexp(1.0, std::max(std::ilogb(largest * (1 + 0x1p-15)) - 14, -126));
      const double offset = offsets.empty() ? 0 : std::fabs(offsets[first]);
      for (uint32_t i = first; i < first + kRun; ++i) {
        const double units = x[i] / unit;
        const double moved = units != static_cast<int32_t>(units) ? unit / 2 : 0;
        error += (1 + relative) * std::fabs(weights[i]) * moved + relative * 2 * offset * (std::fabs(x[i]) + moved);
      }
    }
    return error;
  }

  uint32_t slices(const Linear& linear) const { return launch_.decode ? cuda::decode_slices(linear) : 1; }

  // The first plan measures the scratch, and the second takes it.
  Linear planned(Linear linear) {
    StepBuilder build(trial_.rig().where());
    build.max_rows = rows_;
    linear.plan(build);
    build.scratch = Arena(trial_.scratch(build.scratch.peak(), 0xFF));
    build.lasting = Arena(trial_.scratch(build.lasting.peak()));
    linear.plan(build);
    return linear;
  }

  // The case's own CUDA kernel, whether or not cuda::run would pick it for the shape.
  void run_named_kernel([[maybe_unused]] const Pass& pass, Linear linear) {
    if (slices(linear) > 1 && !routed_) {
      const size_t bytes = sizeof(float) * slices(linear) * kMaxRoundRows * padded(n_);
      linear.slice_sums = static_cast<float*>(trial_.scratch(bytes, 0xFF));
    }
    linear.items_drawn = static_cast<uint32_t*>(trial_.scratch(sizeof(uint32_t)));
#ifdef TF_WITH_CUDA
    const auto by = [&](Gemm gemm) -> std::function<void()> {
      constexpr std::array kKernels = {cuda::sliced_linear, cuda::tiled_linear, cuda::hopper_linear,
                                       cuda::integer_linear};
      return [&, kernel = kKernels[static_cast<size_t>(gemm)]] { kernel(queue(trial_), linear, pass, slices(linear)); };
    };
    trial_.run(by(launch_.kernel), launch_.kernel == launch_.model() ? nullptr : by(launch_.model()));
#endif
  }

  Expected expected(uint32_t row, uint32_t column, std::span<const float> weights, std::span<const float> offsets,
                    double scale) const {
    const float* x = &x_[row][shares_input_ ? 0 : column / n_ * k_];
    Expected y;
    for (uint32_t i = 0; i < k_; ++i) y.add(double{weights[i]} * x[i]);
    y.want *= scale;
    y.mag *= scale;
    if (cuda_integers()) y.extra = integer_error(x, weights) * scale;
    if (cpu_integers_) y.extra = cpu_integer_error(x, weights, offsets) * scale;
    if (ending_ == kAdd) y.want += old_[row][column];
    if (ending_ != kReluSquared) return y;
    const auto relu2 = [](double value) { return value < 0 ? 0 : value * value; };
    return {relu2(y.want), 0, relu2(y.want + gamma(precision_.depth) * y.mag + y.extra) - relu2(y.want)};
  }

  Trial& trial_;
  const Launch launch_;
  const uint32_t rows_;
  const uint32_t n_;
  const uint32_t k_;
  const bool routed_;
  const uint32_t top_k_;
  const uint32_t experts_;
  const Ending ending_;
  const bool shares_input_;  // one input a row, rather than one for each of its experts
  const bool rounds_weights_;
  const bool cpu_integers_;
  const Weights& weights_;
  std::vector<uint32_t> chosen_;  // [rows, top_k]
  Table x_;
  Table old_;
  Precision precision_;
};

struct Projection {
  Format format;
  uint32_t n;
  uint32_t k;
  uint32_t variant;
};

constexpr const char* kIntegerNanRule = "a row with a non-finite input is all NaN";

constexpr uint32_t kVocab = 131072;
constexpr uint32_t kUp = routed(12, 3, kReluSquared);
constexpr uint32_t kGate = routed(12, 3, kGathered);
constexpr uint32_t kDown = routed(5, 2, kStore);

// Bolt's, then Super's.
constexpr Projection kDense[] = {{Format::kNVFP4, 18560, 4096, kStore},
                                 {Format::kNVFP4, 4096, 8192, kAdd},
                                 {Format::kQ8_0, 4096, 4096, kAdd},
                                 {Format::kQ8_0, 256, 4096, kStore},
                                 {Format::kQ8_0, 1024, 4096, kOperand},
                                 {Format::kQ8_0, 4096, 1024, kAdd},
                                 {Format::kQ8_0, kVocab, 4096, kStore},
                                 {Format::kBF16, 304, 4096, kStore},
                                 {Format::kIQ2_XXS, 5376, 4096, kReluSquared},
                                 {Format::kIQ2_XXS, 4096, 5376, kAdd},
                                 {Format::kFP8, 18560, 4096, kStore},
                                 {Format::kFP8, 4096, 8192, kAdd},
                                 {Format::kFP8, 4096, 4096, kAdd},
                                 {Format::kFP8, 256, 4096, kStore},
                                 {Format::kFP8, kVocab, 4096, kStore},
                                 {Format::kBF16, 512, 4096, kStore},
                                 {Format::kBF16, 1024, 4096, kOperand},
                                 {Format::kBF16, 4096, 1024, kAdd},
                                 {Format::kNVFP4, 5376, 4096, kReluSquared},
                                 {Format::kNVFP4, 4096, 5376, kAdd}};

// Bolt's narrowest and widest layers, and Super's.
constexpr Projection kRouted[] = {{Format::kIQ2_XXS, 1536, 1024, routed(240, 9, kReluSquared)},
                                  {Format::kIQ2_XXS, 1024, 2560, routed(496, 9, kStore)},
                                  {Format::kNVFP4, 2688, 1024, routed(512, 22, kReluSquared)},
                                  {Format::kNVFP4, 1024, 2688, routed(512, 22, kStore)}};

std::vector<std::string> kernels_of(Launch launch) {
  constexpr std::array kNames = {"sliced_gemm<*>", "tiled_gemm<*>", "hopper_*gemm<*>", "integer_experts"};
  std::vector<std::string> names = {kNames[static_cast<size_t>(launch.kernel)]};
  if (launch.kernel != launch.model()) names.emplace_back(kNames[static_cast<size_t>(launch.model())]);
  return names;
}

// The shapes that every format has come first: they are cheap, and reach each variant of the kernels.
Case gemm_case(const std::string& name, Format format, Launch launch, std::vector<Shape> served,
               std::vector<Shape> small) {
  for (Shape& shape : served) shape.k = whole_blocks(format, shape.k);
  for (Shape& shape : small) shape.k = whole_blocks(format, shape.k);
  const uint32_t block = block_values(format);
  const bool decode = launch.decode;
  return {.name = name,
          .body = [=](Trial& trial) { Multiplication(trial, format, launch, false).run(); },
          .kernels = kernels_of(launch),
          .served = std::move(served),
          .small = std::move(small),
          .tiles = {{decode ? 8U : 64U}, {128}, {whole_blocks(format, 128), block, block}},
          .accum = Type::kF32,
          .invariance = decode ? Invariance::kRound : Invariance::kCut,
          .ops = {Linear::kName}};
}

Case& serve(Case& entry, std::span<const Projection> projections, Format format, std::initializer_list<uint32_t> rows) {
  for (const Projection& projection : projections) {
    if (projection.format != format) continue;
    // Prefill makes no logits.
    if (projection.n == kVocab && entry.invariance == Invariance::kCut) continue;
    for (const uint32_t count : rows) entry.served.push_back({count, projection.n, projection.k, projection.variant});
  }
  return entry;
}

void add_cpu_cases(Cases& cases, Format format) {
  Case entry = gemm_case(std::string("linear.") + format_name(format), format, {true, Gemm::kSliced},
                         {{256, 70, 1100}, {4, 35, 8192}, {70, 300, 512, kAdd}, {5, 300, 512, kReluSquared}},
                         {{9, 21, 261}, {4, 5, 2048}, {5, 37, 64, kAdd}, {2, 37, 64, kOperand}});
  const bool integers = cpu::sums_integers(format);
  const std::string nan_rule = integers ? kIntegerNanRule : "";
  entry.tiles = {{integers ? 8U : 3U}, {integers ? 32U : 4U}, {1024, block_values(format), block_values(format)}};
  entry.nan_rule = nan_rule;
  for (const Projection& expert : kRouted) {
    if (expert.format == format) entry.served.push_back({3, expert.n, expert.k});
  }
  cases.add(Where::kCpu, serve(entry, kDense, format, {1, 16}));

  entry = gemm_case(std::string("experts.") + format_name(format), format, {true, Gemm::kSliced},
                    {{256, 70, 512, kUp}, {1, 70, 512, kGate}, {100, 70, 512, kGate}, {100, 40, 2048, kDown}},
                    {{19, 40, 133, kUp}, {19, 40, 133, kGate}, {4, 21, 2048, kDown}});
  entry.tiles = {.rows = {3}, .n = {32}};
  entry.nan_rule = nan_rule;
  cases.add(Where::kCpu, entry);
}

// `entry` once more, for a kernel that must give the same bytes.
Case alike(const Case& entry, const std::string& suffix, Format format, Launch launch) {
  Case other = entry;
  other.name += suffix;
  other.body = [=](Trial& trial) { Multiplication(trial, format, launch, false).run(); };
  other.kernels = kernels_of(launch);
  other.replaces = {entry.name};
  other.ops.clear();
  return other;
}

void add_dense_cases(Cases& cases, Format format) {
  const std::string name = std::string("linear.") + format_name(format);
  Case entry = gemm_case(name + ".decode", format, {true, Gemm::kSliced},
                         {{8, 2048, 512},
                          {16, 2048, 512, kOperand},
                          {17, 2048, 512, kReluSquared},
                          {256, 2048, 512, kAdd},
                          {33, 200, 1300, kAdd},
                          {4, 256, 8192}},
                         {{17, 1930, 133, kReluSquared}, {9, 1930, 133, kOperand}, {4, 21, 2048, kAdd}});
  cases.add(Where::kCuda, serve(entry, kDense, format, {1, 256}));
  for (const Gemm kernel : {Gemm::kTiled, Gemm::kHopper}) {
    if (kernel == Gemm::kHopper && !cuda::has_hopper_gemm(format)) continue;
    Case wide = alike(entry, kernel == Gemm::kTiled ? ".tiled" : ".hopper", format, {true, kernel});
    wide.kernels.emplace_back("add_slice_sums");
    // Weights so tall that a block takes all their slices.
    for (const uint32_t rows : {70U, 250U}) wide.served.push_back({rows, 16500, 768, rows == 70 ? kReluSquared : kAdd});
    wide.small.push_back({70, 16384, 256});
    if (kernel == Gemm::kHopper) {
      // Blocks that take pairs of slices, and a drafter's nodes, whose blocks take all eight.
      for (const uint32_t rows : {20U, 64U, 128U}) wide.served.push_back({rows, 4096, 5376, kAdd});
      wide.served.push_back({896, 1024, 1280, kOperand});
      wide.small.push_back({20, 4096, 2048, kAdd});
      wide.small.push_back({260, 100, 1024});
    }
    std::erase_if(wide.served, [](const Shape& shape) { return shape.rows == 1; });
    cases.add(Where::kCuda, wide);
  }

  entry = gemm_case(name + ".prompt", format, {false, Gemm::kTiled},
                    {{65, 300, 512},
                     {92, 300, 512, kOperand},
                     {107, 300, 512, kReluSquared},
                     {kMaxPrefillRows, 300, 512, kAdd},
                     {1000, 4100, 390, kStore},
                     {1100, 4100, 390, kAdd},
                     {1100, 4100, 390, kReluSquared},
                     {4, 256, 8192}},
                    {{65, 260, 390, kReluSquared}, {43, 21, 2048, kAdd}});
  // The widest tile needs a launch that fills the card, so one format stands for all.
  if (format == Format::kNVFP4) entry.small.push_back({1030, 4096, 128});
  Case narrow = alike(entry, ".sliced", format, {false, Gemm::kSliced});
  narrow.tiles = {.rows = {16}};
  cases.add(Where::kCuda, serve(narrow, kDense, format, {33}));
  cases.add(Where::kCuda, serve(entry, kDense, format, {2048}));
  if (cuda::has_hopper_gemm(format)) cases.add(Where::kCuda, alike(entry, ".hopper", format, {false, Gemm::kHopper}));
}

void add_expert_cases(Cases& cases, Format format) {
  const std::string name = std::string("experts.") + format_name(format);
  Case entry = gemm_case(name + ".decode", format, {true, Gemm::kSliced},
                         {{32, 200, 512, kUp},
                          {2, 200, 2048, kDown},
                          {256, 200, 2048, kDown},
                          {1, 200, 512, kGate},
                          {32, 200, 512, kGate}},
                         {{19, 40, 133, kUp}, {2, 21, 2048, kDown}, {19, 40, 133, kGate}});
  cases.add(Where::kCuda, serve(entry, kRouted, format, {1, 256}));
  if (format == Format::kIQ2_XXS) {
    Case integers = alike(entry, ".integers", format, {true, Gemm::kInteger});
    integers.replaces.clear();
    integers.served.push_back({40, 200, cuda::kMostIntegerColumns, kDown});
    integers.nan_rule = kIntegerNanRule;
    cases.add(Where::kCuda, integers);
  }

  entry = gemm_case(name + ".prompt", format, {false, Gemm::kTiled},
                    {{150, 200, 512, kUp}, {2048, 200, 512, kUp}, {100, 300, 2048, kDown}, {150, 200, 512, kGate}},
                    {{110, 40, 133, kUp}, {4, 21, 2048, kDown}, {110, 40, 133, kGate}});
  entry.served.push_back({1024, 200, 512, routed(64, 2, kStore)});  // a large pass with few slots an expert
  // The most slots and tasks.
  if (format == Format::kNVFP4)
    entry.served.push_back({kMaxPrefillRows, 40, 128, routed(kMaxExperts, kMaxTopK, kReluSquared)});
  cases.add(Where::kCuda, serve(entry, kRouted, format, {256}));
  if (cuda::has_hopper_gemm(format)) cases.add(Where::kCuda, alike(entry, ".hopper", format, {false, Gemm::kHopper}));
}

}  // namespace

void add_linear_cases(Cases& cases) {
  for (const Format format : kAllFormats) {
    add_cpu_cases(cases, format);
    // A format that is repacked as another has that one's GEMMs; its embed case holds the repacking.
    if (packed_format(format) != format) continue;
    add_dense_cases(cases, format);
    add_expert_cases(cases, format);
  }
  // CUDA rounds weights to bf16 and the CPU does not. Held to the other's reference, each must fail.
  cases.add({.name = "planted.linear_weight_rounding",
             .body =
                 [](Trial& trial) {
                   Multiplication(trial, Format::kQ8_0, {true, Gemm::kSliced}, true).run();
                 },
             .served = {{8, 64, 128}},
             .accum = Type::kF32,
             .planted = Gate::kShapes});
}

}  // namespace tf::sdk::contract
