// Linear's plan, and how the CPU's threads share a GEMM. A plan for CUDA needs no toolkit.
#include "sdk/ops/linear/linear.h"

#include <algorithm>

#include "sdk/ops/activation.h"
#include "sdk/ops/linear/cpu.h"
#include "sdk/ops/linear/cpu_quantized.h"
#include "sdk/program/step_builder.h"

namespace tf::sdk {

uint32_t cuda::decode_slices(const Linear& linear) {
  // About 16 warps for each SM of a large card. Never taken from the card or the row count, which must not move bits.
  constexpr uint32_t kWantedWarps = 2048;
  const uint32_t tiles = linear.weights.tiles() * std::max(linear.groups.top_k, 1U) * linear.abreast;
  // Wide rounds of one slice take a kernel that shares the card with no other.
  uint32_t slices = linear.abreast > 1 && linear.weights.chunks() > 1 ? 2 : 1;
  while (slices < kMostSlices && tiles * slices < kWantedWarps && 2 * slices <= linear.weights.chunks()) slices *= 2;
  return slices;
}

uint32_t cuda::fewest_wide_rows(const PackedMatrix& weights, bool hopper) {
  const uint32_t chunks = weights.tiles() * weights.chunks();
  if (!hopper) return chunks > 4096 ? 24 : chunks >= 2048 ? 48 : kMaxRoundRows + 1;
  // Up to 16 rows, the narrower formats are bound by unpacking, which sliced_gemm spreads over more SMs.
  const bool pays_early = weights.format == Format::kBF16 || weights.format == Format::kFP8;
  return chunks > 4096 && pays_early ? 9 : chunks >= 2048 ? 24 : chunks >= 512 ? 96 : kMaxRoundRows + 1;
}

void Linear::plan(StepBuilder& build) {
  if (!build.on_cuda()) {
    const bool integers = cpu::sums_integers(weights.stored->format);
    build.name_kernel(
        std::string("linear ") + format_name(weights.stored->format),
        std::string(integers ? "16-bit integer products (" : "decoded fp32 tiles (") + cpu::simd_name() + ")");
    const size_t slots = size_t{build.max_rows} * std::max(groups.top_k, 1U);
    const size_t floats =
        integers ? weights.cols / cpu::QuantizedRun::kValues * sizeof(cpu::QuantizedRun) / sizeof(float) : weights.cols;
    if (gather || integers) gathered = build.scratch.take<float>(slots * floats);
    if (epilogue == Epilogue::kAdd) addends = build.scratch.take<float>(slots * weights.rows);
    return;
  }
  // A plugin's own GEMM need not hold back the kernels after it, so none may count on that.
  if (Replacement::find(kName, Where::kCuda) != nullptr) overlap = groups.top_k > 0 ? Overlap::kLeader : Overlap::kNone;
  const std::string format = format_name(weights.format);
  build.name_kernel("prompt linear " + format, cuda::has_hopper_gemm(weights.format)
                                                   ? "tiled_gemm, or hopper_persistent_gemm on sm_90"
                                                   : "tiled_gemm");
  const bool integers = cuda::sums_integers(*this);
  build.name_kernel((integers ? "decode experts " : "decode linear ") + format,
                    integers ? "integer_experts" : "sliced_gemm");
  items_drawn = build.lasting.take<uint32_t>(1);
  const size_t slices = cuda::decode_slices(*this);
  if (groups.top_k == 0 && slices > 1 &&
      cuda::fewest_wide_rows(weights, cuda::has_hopper_gemm(weights.format)) <= kMaxRoundRows) {
    slice_sums = build.scratch.take<float>(slices * kMaxRoundRows * padded(weights.rows));
  }
}

namespace cpu {
namespace {

// Readies the input by slot, once for all threads. Returns no rows for a format that takes fp32.
QuantizedRows prepare_input(const Queue& queue, const Linear& op, size_t slots) {
  if (op.gathered == nullptr) return {};
  const size_t k = op.weights.cols;
  const auto input = [&](size_t slot) { return op.input[op.gather ? op.groups.row_of_slot[slot] : slot].first(k); };
  if (!sums_integers(op.weights.stored->format)) {
    queue.pool.for_each(slots, k, [&](size_t slot) { std::ranges::copy(input(slot), op.gathered + slot * k); });
    return {};
  }
  const QuantizedRows rows{reinterpret_cast<QuantizedRun*>(op.gathered), slots, slots};
  queue.pool.for_each(slots, 4 * k, [&](size_t slot) { quantize(input(slot), rows, slot); });
  return rows;
}

// Some columns of one task's outputs, through the epilogue.
void run_task(const Linear& op, QuantizedRows quantized, const ExpertTask& task, Range outputs) {
  const auto own_rows = [&](void* data, size_t width, size_t stride) {
    return RowSpan{static_cast<float*>(data) + task.first * stride, task.count, width, stride};
  };
  const size_t n = op.weights.rows;
  const size_t k = op.weights.cols;
  const RowSpan out = gives_operand(op.epilogue) ? own_rows(op.operand.data, n, op.operand.stride)
                                                 : own_rows(op.sums.data, n, op.sums.stride);
  const RowSpan y = op.epilogue == Epilogue::kAdd ? own_rows(op.addends, n, n) : out;
  const Matrix& weight = op.weights.stored[task.expert];
  if (quantized.count > 0) {
    linear(weight, outputs, quantized.slice(task.first, task.count), y);
  } else {
    linear(weight, outputs, op.gather ? own_rows(op.gathered, k, k) : own_rows(op.input.data, k, op.input.stride), y);
  }

  for (size_t row = 0; row < task.count; ++row) {
    if (op.epilogue == Epilogue::kAdd) {
      for (size_t i = outputs.begin; i < outputs.end; ++i) out[row][i] += y[row][i];
    } else if (op.epilogue == Epilogue::kReluSquared) {
      relu2(out[row].subspan(outputs.begin, outputs.end - outputs.begin));
    }
  }
}

}  // namespace

void run(const Queue& queue, const Pass& pass, const Linear& op) {
  if (pass.rows == 0) return;
  const ExpertTask dense{0, 0, pass.rows};
  std::span<const ExpertTask> tasks(&dense, 1);
  if (op.groups.tasks != nullptr) {
    const std::span<const ExpertTask> all(op.groups.tasks, op.groups.most_tasks(pass.rows, pass.role));
    tasks = {all.begin(), std::ranges::find(all, 0U, &ExpertTask::count)};
  }
  const size_t slots = size_t{pass.rows} * std::max(op.groups.top_k, 1U);
  const size_t k = op.weights.cols;
  const QuantizedRows quantized = prepare_input(queue, op, slots);

  const size_t panels = divide_up(op.weights.rows, kLinearPanelRows);
  queue.pool.split(tasks.size() * panels, kLinearPanelRows * k * (slots / tasks.size() + 1), [&](Range range) {
    // Neighbouring panels of a task go in one call, which reads its activations once for them all.
    for (size_t panel = range.begin; panel < range.end;) {
      const size_t first = panel % panels;
      const size_t count = std::min(panels - first, range.end - panel);
      const size_t end = std::min<size_t>((first + count) * kLinearPanelRows, op.weights.rows);
      run_task(op, quantized, tasks[panel / panels], {first * kLinearPanelRows, end});
      panel += count;
    }
  });
}

}  // namespace cpu
}  // namespace tf::sdk
