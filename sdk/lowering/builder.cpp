#include "sdk/lowering/builder.h"

#include <fmt/core.h>

#include <utility>

#include "sdk/ops/rowwise.h"

namespace tf::sdk {
namespace {

constexpr uint32_t kMaxTallies = 1024;

// The CPU's kernels read whole rows in place, so loading makes them a copy.
void copy_if_transposed(StepBuilder& build, Matrix& matrix) {
  if (matrix.column_stride == 0) return;
  matrix.data = build.upload<std::byte>(build.lasting, matrix.stored_bytes(), [matrix] {
    std::vector<std::byte> bytes(matrix.stored_bytes());
    copy_rows(matrix, 0, matrix.rows, bytes.data());
    return bytes;
  });
  matrix.column_stride = 0;
}

void require_columns(const Matrix& matrix, const Operand& input) {
  require(matrix.cols == input.width,
          fmt::format("{} has {} columns, but its input has {}", matrix.name, matrix.cols, input.width));
}

// Whether `next` goes on where `first` ends, as further tiles of it. On the CPU nothing is packed, and none does.
bool continues(const PackedMatrix& first, const PackedMatrix& next) {
  return first.data != nullptr && next.data == first.data + first.matrix_bytes() && next.scales == first.scales;
}

}  // namespace

void require(bool holds, const std::string& problem) {
  if (!holds) throw Error(TF_UNSUPPORTED, problem);
}

Builder::Builder(Where where, const Limits& limits, uint32_t max_context, const Memory& memory, KernelSink sink)
    : StepBuilder(where, std::move(sink)), limits(limits), lanes_(memory.lanes), pages_(memory.pages) {
  lasting = memory.lasting;
  scratch = memory.scratch;
  max_rows = std::max(limits.prefill_rows, kMaxRoundRows);
  program.weights.arena = memory.weights;
  program.drafter_weights.arena = memory.drafter_weights;
  program.lane_state = memory.lane_state;
  program.page_pool = memory.page_pool;

  program.batch = lasting.take<Batch>(1);
  program.tallies = lasting.take<uint64_t>(kMaxTallies);
  program.pages_per_lane = divide_up(max_context, kPageTokens);
  program.page_table = program.lane_state.take<uint32_t>(size_t{lanes_} * program.pages_per_lane);
  program.state_places = std::to_string(program.pages_per_lane);
}

PackedMatrix Builder::pack(const Matrix& matrix) {
  if (!in_drafter) program.dense_bytes += matrix.stored_bytes();
  return pack_stack({matrix});
}

PackedMatrix Builder::pack_stack(std::vector<Matrix> stack) { return pack_next(std::move(stack), nullptr); }

PackedMatrix Builder::pack_next(std::vector<Matrix> stack, const float* shared_scale) {
  const Matrix first = stack.at(0);
  const auto key = std::tuple(first.name, first.data, first.rows, first.cols);
  const bool identified = stack.size() == 1 && (!first.name.empty() || first.data != nullptr);
  if (identified && packed_.contains(key)) return packed_.at(key);
  require(first.rows > 0 && first.cols > 0, "a matrix that the model needs is absent");

  WeightSet& set = in_drafter ? program.drafter_weights : program.weights;
  for (const Matrix& matrix : stack) {
    if (matrix.rows != first.rows || matrix.cols != first.cols || matrix.format != first.format) {
      throw Error(TF_UNSUPPORTED, fmt::format("{} differs from {} in shape or format", matrix.name, first.name));
    }
    set.stored_bytes += matrix.stored_bytes();
    set.layout += matrix.name;
  }
  set.layout += fmt::format(" {} {}x{}{};", format_name(first.format), first.rows, first.cols,
                            shared_scale != nullptr ? " joined" : "");

  auto& [stored, packed] = set.stacks.emplace_back(MatrixStack{std::move(stack), {}});
  packed = {.format = first.format, .rows = first.rows, .cols = first.cols, .stored = stored.data()};
  if (on_cuda()) {
    packed.format = packed_format(first.format);
    packed.scales = shared_scale != nullptr ? shared_scale : set.arena.take<float>(stored.size());
    packed.data = set.arena.take<std::byte>(stored.size() * packed.matrix_bytes());
  } else {
    for (Matrix& matrix : stored) copy_if_transposed(*this, matrix);
  }
  if (identified) packed_.emplace(key, packed);
  return packed;
}

const float* Builder::floats(const std::string& name, const Vector& vector, uint32_t size) {
  if (vector.size == 0) return nullptr;
  require(vector.size == size, fmt::format("{}{} has {} values, not {}", stage_prefix, name, vector.size, size));
  return floats(size, [vector] { return vector.values(); });
}

// These are not shared with other builds, as matrices are, since another build may compute them in another way.
const float* Builder::floats(uint32_t size, std::function<std::vector<float>()> make) {
  if (!in_drafter) program.dense_bytes += size * sizeof(float);
  return upload<float>(lasting, padded(size), std::move(make));
}

Rows Builder::rows_in(Arena& arena, uint32_t width, size_t count) const {
  return {arena.take<float>(count * stride(width)), width, stride(width)};
}

Operand Builder::operand_in(Arena& arena, uint32_t width, size_t count) const {
  const size_t value_bytes = on_cuda() ? sizeof(uint16_t) : sizeof(float);
  return {arena.take<std::byte>(count * stride(width) * value_bytes), width, stride(width)};
}

Linear Builder::linear(const Matrix& matrix, const Operand& input) {
  const PackedMatrix weights = pack(matrix);
  require_columns(matrix, input);
  return {.weights = weights, .input = input};
}

Rows Builder::project(const std::string& name, const Matrix& matrix, const Operand& input) {
  Linear op = linear(matrix, input);
  op.sums = rows(matrix.rows);
  add(name, op);
  return op.sums;
}

void Builder::project_together(const std::vector<Projection>& projections, const Operand& input) {
  struct Gemm {
    std::string name;
    PackedMatrix weights;
    std::vector<const Projection*> parts;
  };
  std::vector<Gemm> gemms;
  for (const Projection& projection : projections) {
    const Matrix& matrix = projection.matrix;
    const PackedMatrix last = gemms.empty() ? PackedMatrix{} : gemms.back().weights;
    const bool alike = last.stored != nullptr && last.format == packed_format(matrix.format) &&
                       last.stored->tensor_scale == nullptr && matrix.tensor_scale == nullptr;
    if (!in_drafter) program.dense_bytes += matrix.stored_bytes();
    const PackedMatrix weights = pack_next({matrix}, alike ? last.scales : nullptr);
    require_columns(matrix, input);
    if (continues(last, weights)) {
      gemms.back().name.append("+").append(projection.name);
      gemms.back().weights.rows = padded(last.rows) + weights.rows;
      gemms.back().parts.push_back(&projection);
    } else {
      gemms.push_back({projection.name, weights, {&projection}});
    }
  }

  Overlap overlap = gemms.size() > 1 ? Overlap::kLeader : Overlap::kNone;
  for (const auto& [name, weights, parts] : gemms) {
    const Rows sums = rows(weights.rows);
    add(name, Linear{.weights = weights, .input = input, .sums = sums, .overlap = overlap});
    overlap = Overlap::kFollower;
    float* column = sums.data;
    for (const Projection* part : parts) {
      part->result = {column, part->matrix.rows, sums.stride};
      column += padded(part->matrix.rows);
    }
  }
}

Step& Builder::accumulate(const std::string& name, const Matrix& matrix, const Operand& input, const Rows& output) {
  Linear op = linear(matrix, input);
  require(matrix.rows == output.width,
          fmt::format("{} has {} rows, but its output has {} columns", matrix.name, matrix.rows, output.width));
  op.epilogue = Epilogue::kAdd;
  op.sums = output;
  return add(name, op);
}

void Builder::add_bias(const std::string& name, const Vector& bias, const Rows& values) {
  if (bias.size > 0) add(name, Rowwise{.input = values, .bias = floats(name, bias, values.width), .output = values});
}

Operand Builder::to_operand(const Rows& input) {
  const Operand output = operand(input.width);
  add("to_operand", Rowwise{.input = input, .operand = output});
  return output;
}

void Builder::place(Steps collected, Passes passes, Branch branch, bool joins) {
  for (Step& step : collected) {
    step.passes &= passes;
    step.branch = branch;
    step.joins = std::exchange(joins, false);
    steps.push_back(std::move(step));
  }
}

void Builder::mark_stateless(size_t first_step) {
  for (Step& step : std::span(steps).subspan(first_step)) step.stateless = true;
}

void Builder::trace(const std::string& name, const Rows& values) {
  trace(name, "F32", values.data, values.width);
  steps.back().stage->stride = values.stride;
}

void Builder::trace(const std::string& name, const char* dtype, const void* values, uint32_t width) {
  steps.push_back(
      {.name = stage_prefix + name, .stage = {{dtype, values, width, width}}, .rows_per_run = rows_per_run});
}

uint64_t* Builder::tally(TallyReport report) {
  if (in_drafter) return nullptr;
  require(program.tally_reports.size() < kMaxTallies, fmt::format("a model has at most {} tallies", kMaxTallies));
  program.tally_reports.push_back(std::move(report));
  return program.tallies + program.tally_reports.size() - 1;
}

}  // namespace tf::sdk
