#include <algorithm>
#include <utility>

#include "sdk/contract/op.h"
#include "sdk/contract/pages.h"
#include "sdk/contract/rig.h"
#include "sdk/ops/attention/attention.h"
#include "sdk/ops/attention/cases.h"

namespace tf::sdk::contract {
namespace {

constexpr uint32_t kStreamRows = 8;
constexpr uint32_t kWindow = 100;

struct Options {
  uint32_t dim = 0;
  bool prompt = false;
  bool crowded = false;  // a prefill has many ragged pieces, and a round one row for each lane
  bool gated = false;
  float sharpness = 1;  // the scale, over the usual one
  uint32_t first_key = 0;
  bool flips_rounding = false;
  bool hopper = false;
};

uint32_t stream_rows(const Trial& trial, const Options& options) {
  if (options.prompt) return options.crowded ? kRaggedPrompts : kOnePrompt;
  return options.crowded && !trial.exact_sums() ? 1
                                                : kStreamRows;  // only the first stream is long enough for that gate
}

// n: heads * head_dim; k: the keys from first_key to the first row; variant: the KV heads + kWindow * the window.
class Attention {
 public:
  Attention(Trial& trial, const Options& options)
      : trial_(trial),
        options_(options),
        dim_(options.dim),
        scale_(options.sharpness / std::sqrt(static_cast<float>(dim_))),
        kv_heads_(trial.shape().variant % kWindow),
        group_(trial.shape().n / dim_ / kv_heads_),
        reach_(trial.shape().variant < kWindow ? UINT32_MAX : trial.shape().variant / kWindow),
        windows_(windows(trial, stream_rows(trial, options))) {
    for (Window& window : windows_) {
      window.position = options.first_key + (trial.shape().k - 1) / (1 + 3 * window.stream) + window.earlier;
    }
    // Scores spread widely enough that a few keys hold most of the weight, so that losing any run of keys shows.
    const float size = trial.exact_sums() ? 0 : options.flips_rounding ? 64 : 9;
    queries_ = trial.rows("queries", (options.gated ? 2 : 1) * trial.shape().n, -size, size);
    trial.plant(queries_);
  }

  void run() {
    const Pages pages(trial_, windows_, kv_heads_, dim_, true);
    const Tensor pool = trial_.input(fill_cache(pages), Layout::kBf16);
    const Tensor output = trial_.output(queries_.rows, trial_.shape().n, Layout::kOperand);
    const size_t splits = trial_.on_cuda() && !options_.prompt ? size_t{queries_.rows} * kv_heads_ * group_ : 0;
    const size_t split_bytes = splits * cuda::kMaxKeySplits * cuda::split_floats(dim_) * sizeof(float);
    launch(pass_of(trial_, options_.prompt ? Role::kPrefill : Role::kDecode, batch_of(windows_)),
           Attend{.queries = as_rows(trial_.input(queries_, Layout::kColumns)),
                  .cache = pages.cache(trial_, pool),
                  .output = as_operand(output),
                  .gated = options_.gated,
                  .scale = scale_,
                  .window = trial_.shape().variant / kWindow,
                  .first_key = options_.first_key,
                  .splits = static_cast<float*>(trial_.scratch(split_bytes, 0xFF))});

    const Table gates = queries_;  // which are never rounded
    if (trial_.on_cuda() != options_.flips_rounding) trial_.round(queries_, Type::kBF16);
    const cpu::Range most = seen_by(windows_.front().rows - 1);
    trial_.check(output, {.precision = precision(), .cost = 2.0 * static_cast<double>(most.end - most.begin)},
                 [&, held = UINT64_MAX, softmax = Softmax()](uint32_t row, uint32_t column) mutable {
                   const uint32_t head = column / dim_;
                   const uint64_t wanted = uint64_t{row} << 32 | head;
                   if (std::exchange(held, wanted) != wanted) softmax = weigh(row, head);
                   const Table& values = values_[window_of(windows_, row).lane];
                   const uint32_t value_column = head / group_ * dim_ + column % dim_;
                   const double gate = options_.gated ? formula::sigmoid(gates[row][column + (head + 1) * dim_]) : 1;
                   size_t key = seen_by(row).begin;
                   Expected expected;
                   for (const double weight : softmax.weights)
                     expected.add(gate * weight * values[key++][value_column]);
                   expected.extra = trial_.exact_sums() ? 0 : softmax.error * expected.mag;
                   return expected;
                 });
  }

 private:
  struct Softmax {
    std::vector<double> weights;
    double error = 0;  // of any weight, relative to it
  };

  void launch(const Pass& pass, const Attend& op) {
#ifdef TF_WITH_CUDA
    if (options_.hopper) {
      return trial_.run([&] { cuda::hopper_attend(queue(trial_), pass, op); }, [&] { launch_op(trial_, pass, op); });
    }
#endif
    run_op(trial_, pass, op);
  }

  cpu::Range seen_by(uint32_t row) const {
    const Window& window = window_of(windows_, row);
    const uint32_t end = window.position + row - window.first_row + 1;
    return {end - std::min(end - options_.first_key, reach_), end};
  }

  // The weighted values' chain and the weights' own, each through the merges of 4 warps and 64 splits. A decode warp
  // takes 16 keys of each tile of a split.
  // Then a reciprocal and a product, and for a gate an exponential of 2 ulp, a sum and a quotient, on CUDA of 2 ulp.
  Precision precision() const {
    double keys = 0;
    for (uint32_t row = 0; row < queries_.rows; ++row) {
      const size_t paged = seen_by(row).end - seen_by(row).begin / kPageTokens * kPageTokens;
      keys = std::max(keys, static_cast<double>(paged));
    }
    const double gate = options_.gated ? 4 + 1 + (trial_.on_cuda() ? 4 : 1) : 0;
    if (!trial_.on_cuda()) return {Type::kF32, 2 * (keys + 1), 1 + gate};
    const double chain = options_.prompt
                             ? keys
                             : cuda::split_keys(static_cast<uint32_t>(keys), kv_heads_) * 16.0 / cuda::tile_keys(dim_);
    return {Type::kBF16, tensor_core_depth(chain) + chain + 2 * (4 + 64), 2 + gate};
  }

  // Whatever none of a lane's rows sees is NaN.
  Table fill_cache(const Pages& pages) {
    Table pool = pages.pool(NAN);
    keys_.resize(lane_count(windows_));
    values_.resize(keys_.size());
    for (const Window& window : windows_) {
      const auto random = [&](const char* name) {
        Table table =
            trial_.random(name + std::to_string(window.stream), window.position + window.rows, kv_heads_ * dim_, -1, 1);
        trial_.round(table, Type::kBF16);
        return table;
      };
      const Table& keys = keys_[window.lane] = random("keys");
      Table& values = values_[window.lane] = random("values");
      if (trial_.exact_sums()) make_values_exact(window, values);
      const size_t oldest = seen_by(window.first_row).begin;
      trial_.rig().split(keys.rows, size_t{64} * keys.width, [&](cpu::Range range) {
        for (size_t position = std::max(range.begin, oldest); position < range.end; ++position) {
          for (uint32_t column = 0; column < keys.width; ++column) {
            pool.values[pages.index(window, position, Pages::kKey, column)] = keys[position][column];
            pool.values[pages.index(window, position, Pages::kValue, column)] = values[position][column];
          }
        }
      });
    }
    return pool;
  }

  // With queries of zero every weight is exactly 1. The values that all rows see cancel, and the others are zero.
  void make_values_exact(const Window& window, Table& values) const {
    std::ranges::fill(values.values, 0.0F);
    const cpu::Range common{seen_by(window.first_row + window.rows - 1).begin, seen_by(window.first_row).end};
    make_columns_cancel(trial_, values, common, 0, precision(), 255);
  }

  // A weight's exponent is off by its score's sum and by 4 roundings each of the score and of its distance from the
  // top. It then passes an exponential (2 ulp) and a product for itself, for every tile and for both merges. The same
  // errors are in the total. CUDA rounds weights to bf16 for the second product.
  Softmax weigh(uint32_t row, uint32_t head) const {
    const Table& keys = keys_[window_of(windows_, row).lane];
    const float* query = &queries_[row][head * (options_.gated ? 2 : 1) * dim_];
    const cpu::Range seen = seen_by(row);
    Softmax softmax{std::vector<double>(seen.end - seen.begin)};
    double top = -INFINITY;
    double largest_mag = 0;
    for (size_t key = 0; key < softmax.weights.size(); ++key) {
      const float* values = &keys[seen.begin + key][head / group_ * dim_];
      Expected score;
      for (uint32_t i = 0; i < dim_; ++i) score.add(double{query[i]} * values[i]);
      softmax.weights[key] = scale_ * score.want;
      top = std::max(top, scale_ * score.want);
      largest_mag = std::max(largest_mag, scale_ * score.mag);
    }
    double total = 0;
    for (double& weight : softmax.weights) {
      weight = std::exp(weight - top);
      total += weight;
    }
    for (double& weight : softmax.weights) weight /= total;

    const uint32_t on_cuda = options_.prompt ? cuda::prompt_tile_keys(dim_) : cuda::tile_keys(dim_);
    const size_t tile = trial_.on_cuda() ? on_cuda : kPageTokens;
    const size_t tiles = (seen.end - 1) / tile - seen.begin / tile + 1;
    const double sum = trial_.on_cuda() ? tensor_core_depth(dim_) : dim_ + 1;
    const double exponent = gamma(sum + 4 + 2 * 4) * largest_mag + gamma(5.0 * static_cast<double>(tiles + 3));
    softmax.error = std::exp(2 * exponent) * (1 + (trial_.on_cuda() ? unit(Type::kBF16) : 0)) - 1;
    return softmax;
  }

  Trial& trial_;
  const Options options_;
  const uint32_t dim_;
  const float scale_;
  const uint32_t kv_heads_;
  const uint32_t group_;
  const uint32_t reach_;  // the most keys that a row sees
  std::vector<Window> windows_;
  Table queries_;
  std::vector<Table> keys_;  // by lane: [tokens, kv_heads * head_dim]
  std::vector<Table> values_;
};

Case attention_case(const std::string& name, const Options& options) {
  const std::string size = std::to_string(options.dim);
  return {.name = name + "." + size,
          .body = [options](Trial& trial) { Attention(trial, options).run(); },
          .kernels = options.prompt ? std::vector{"attend_prompt<" + size + "*>"}
                                    : std::vector<std::string>{"attend_split<" + size + "*>", "merge_splits"},
          .tiles = {.rows = {options.prompt ? 8U : 0U}},
          .accum = Type::kF32,
          .invariance = options.prompt ? Invariance::kCut : Invariance::kRound,
          .ops = {Attend::kName}};
}

// `prompt` once more, for the kernel that must give the same bytes.
void add_hopper_case(Cases& cases, Case prompt, Options options) {
  options.hopper = true;
  prompt.replaces = {prompt.name};
  prompt.name += ".hopper";
  prompt.body = [options](Trial& trial) { Attention(trial, options).run(); };
  prompt.kernels.push_back("hopper_" + prompt.kernels[0]);
  prompt.ops.clear();
  cases.add(Where::kCuda, prompt);
}

// The CPU has one kernel for both roles.
void add_roles(Cases& cases, Case decode, Case prompt, const Options& of_prompt) {
  cases.add(Where::kCpu, decode);
  decode.name += ".decode";
  prompt.name += ".prompt";
  cases.add(Where::kCuda, decode);
  cases.add(Where::kCuda, prompt);
  add_hopper_case(cases, prompt, of_prompt);
}

void add_plain_cases(Cases& cases, uint32_t dim) {
  // A stream's 8 rows see k to k + 7 keys, which here cross a page, a split, and steps in the splits' length.
  Case decode = attention_case("attention", {.dim = dim});
  decode.served = {{256, 32 * dim, 381, 2}, {8, 32 * dim, 1, 2},    {8, 32 * dim, 61, 2},
                   {8, 40 * dim, 125, 8},   {8, 17 * dim, 253, 1},  {16, 32 * dim, 8189, 2},
                   {8, 6 * dim, 2237, 2},   {8, 2 * dim, 65533, 1}, {8, 32 * dim, 701, 8}};
  // The last has more splits than a large card has blocks.
  decode.small = {{10, 3 * dim, 125, 1}, {1, 34 * dim, 1, 2}, {2, dim, 8192, 1}, {128, 4 * dim, 129, 4}};
  Case prompt = attention_case("attention", {.dim = dim, .prompt = true});
  prompt.served = {{65, 32 * dim, 61, 2},
                   {2048, 32 * dim, 1, 2},
                   {130, 40 * dim, 700, 8},
                   {50, 3 * dim, 1, 1},
                   {16, 32 * dim, 8189, 2}};
  prompt.small = {{50, 3 * dim, 30, 1}, {4, 2 * dim, 4100, 2}};
  add_roles(cases, decode, prompt, {.dim = dim, .prompt = true});
}

// The rows' oldest keys cross a tile and a page. Short windows show a single key too many, and leave a prompt's later
// rows whole tiles that they do not see.
void add_window_cases(Cases& cases, Options options) {
  const uint32_t dim = options.dim;
  const auto windowed = [](uint32_t window, uint32_t kv_heads) { return kWindow * window + kv_heads; };
  Case decode = attention_case("attention.window", options);
  decode.served = {{128, 8 * dim, 381, windowed(100, 2)}, {8, 4 * dim, 1, 2},
                   {8, 17 * dim, 61, windowed(1, 1)},     {72, 2 * dim, 190, windowed(5, 1)},
                   {8, 2 * dim, 380, windowed(127, 2)},   {8, 2 * dim, 20000, windowed(8160, 1)}};
  decode.small = {{10, 3 * dim, 225, windowed(100, 1)},
                  {9, dim, 1, 1},
                  {8, dim, 66, windowed(5, 1)},
                  {2, dim, 9000, windowed(8160, 1)}};
  options.prompt = true;
  Case prompt = attention_case("attention.window", options);
  prompt.served = {{300, 3 * dim, 61, windowed(100, 1)},
                   {65, 32 * dim, 1, 2},
                   {300, 2 * dim, 1, windowed(5, 2)},
                   {130, 16 * dim, 700, windowed(1, 2)},
                   {16, 2 * dim, 8189, windowed(4096, 1)}};
  if (dim == 64) prompt.served.push_back({kMaxPrefillRows, 2 * dim, 1, 1});
  // So many sets of queries that each of Hopper's blocks has several, with gates and with both ends of a tile unseen.
  if (dim == 256) prompt.served.push_back({2200, 16 * dim, 61, windowed(150, 2)});
  prompt.small = {{140, dim, 30, windowed(20, 1)}, {9, 3 * dim, 1, 1}, {4, 2 * dim, 3000, windowed(1030, 2)}};
  add_roles(cases, decode, prompt, options);
}

// The streams stand at different positions, and the last of them at 0.
void add_pieces_case(Cases& cases, Options options) {
  const uint32_t dim = options.dim;
  options.prompt = options.crowded = true;
  Case pieces = attention_case("attention.pieces", options);
  pieces.served = {
      {300, 3 * dim, 381, 1}, {520, 32 * dim, 700, 2}, {300, 10 * dim, 700, kWindow * 20 + 2}, {6, 2 * dim, 8189, 2}};
  if (dim == 128) pieces.served.push_back({kMaxPrefillRows, 2 * dim, 381, 1});
  pieces.small = {{141, 3 * dim, 30, 1}, {6, 2 * dim, 4100, 2}};
  cases.add(pieces);
  add_hopper_case(cases, pieces, options);
}

}  // namespace

void add_attention_cases(Cases& cases) {
  for (const uint32_t dim : {64U, 128U, 256U}) add_plain_cases(cases, dim);
  add_window_cases(cases, {.dim = 64, .gated = true, .sharpness = 1.5F, .first_key = 70});
  add_window_cases(cases, {.dim = 128, .sharpness = 0.75F, .first_key = 1});
  add_window_cases(cases, {.dim = 256, .gated = true});
  add_pieces_case(cases, {.dim = 64, .gated = true, .first_key = 3});
  add_pieces_case(cases, {.dim = 128});
  add_pieces_case(cases, {.dim = 256});
  Case lanes = attention_case("attention.lanes", {.dim = 64, .crowded = true});
  lanes.served = {{kMaxLanes, 4 * 64, 700, 2}, {2, 64, 8192, 1}};
  lanes.small = {{5, 64, 125, 1}, {2, 64, 8192, 1}};
  cases.add(lanes);
  Case any_size = attention_case("attention", {.dim = 22});
  any_size.served = {{16, 6 * 22, 61, 2}, {4, 22, 4100, 1}};
  cases.add(Where::kCpu, any_size);

  // CUDA rounds queries to bf16 and the CPU does not. Held to the other's reference, each must fail.
  cases.add({.name = "planted.attention_query_rounding",
             .body = [](Trial& trial) { Attention(trial, {.dim = 64, .flips_rounding = true}).run(); },
             .served = {{8, 4 * 64, 61, 1}},
             .accum = Type::kF32,
             .planted = Gate::kShapes});
}

}  // namespace tf::sdk::contract
