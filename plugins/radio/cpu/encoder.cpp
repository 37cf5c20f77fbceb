#include "plugins/radio/cpu/encoder.h"

#include <algorithm>
#include <chrono>

#include "plugins/radio/ops/attention/cpu.h"
#include "plugins/radio/ops/glue.h"
#include "plugins/radio/ops/layer_norm.h"
#include "plugins/radio/ops/position.h"
#include "plugins/radio/ops/resize.h"
#include "plugins/radio/ops/shuffle.h"
#include "sdk/formats/floats.h"
#include "sdk/ops/activation.h"
#include "sdk/ops/linear/cpu.h"
#include "sdk/ops/rms_norm.h"

namespace tf::radio::cpu {
namespace {

constexpr auto kStepTime = std::chrono::milliseconds(20);
constexpr size_t kMaxBandLines = 16;

Workspace workspace_in(const sdk::DeviceBuffer& memory, const Tower& tower) {
  sdk::Arena arena(memory.data());
  return {tower, arena};
}

// The start of a buffer, with no gaps between its rows.
RowSpan shaped(RowSpan buffer, size_t count, size_t width) { return {buffer.data, count, width, width}; }

// y = x * weight^T.
void multiply(sdk::cpu::ThreadPool& pool, const sdk::Matrix& weight, RowSpan x, RowSpan y) {
  constexpr size_t kRows = sdk::cpu::kLinearPanelRows;
  pool.split(sdk::divide_up(weight.rows, kRows), kRows * weight.cols * (x.count + 1), [&](Range panels) {
    sdk::cpu::linear(weight, {panels.begin * kRows, std::min<size_t>(panels.end * kRows, weight.rows)}, x, y);
  });
}

}  // namespace

CpuEncoder::CpuEncoder(const Tower& tower, const tf_device& device)
    : tower_(tower),
      memory_(device, Workspace::bytes(tower)),
      workspace_(workspace_in(memory_, tower)),
      pool_(device.target->threads) {}

void CpuEncoder::begin(const Pass& pass) {
  pass_ = pass;
  stages_.clear();
  const size_t patches = pass.grid.count();
  const size_t rows = tower_.prefix.rows + patches;
  const size_t band_lines = std::min(kMaxBandLines, workspace_.band.width / picture(0).width);
  for (size_t frame = 0; frame < pass.frames.size(); ++frame) {
    stages_.push_back({pass.height, band_lines, std::bind_front(&CpuEncoder::resize, this, frame)});
  }
  for (uint32_t row = 0; row < tower_.prefix.rows; ++row) {
    sdk::decode_row(tower_.prefix, row, workspace_.hidden[row].data());
  }
  stages_.push_back({patches, kChunkRows, std::bind_front(&CpuEncoder::embed, this)});
  for (const Block& block : tower_.blocks) {
    stages_.push_back({rows, kChunkRows, std::bind_front(&CpuEncoder::start_block, this, std::cref(block))});
    stages_.push_back({rows, kChunkRows, std::bind_front(&CpuEncoder::finish_block, this, std::cref(block))});
  }
  if (tower_.final_norm) {
    stages_.push_back({rows, kChunkRows, [this](size_t first, size_t count) {
                         const RowSpan hidden = workspace_.hidden.slice(first, count);
                         apply(*tower_.final_norm, hidden, hidden);
                       }});
  }
  if (tower_.projector) {
    stages_.push_back({patches / kPatchesPerRow, kChunkRows, std::bind_front(&CpuEncoder::project, this)});
  }
}

bool CpuEncoder::step() {
  const auto deadline = std::chrono::steady_clock::now() + kStepTime;
  while (!stages_.empty()) {
    Stage& stage = stages_.front();
    const size_t count = std::min(stage.chunk, stage.count - stage.done);
    stage.run(stage.done, count);
    stage.done += count;
    if (stage.done == stage.count) stages_.pop_front();
    if (std::chrono::steady_clock::now() >= deadline) return false;
  }
  if (!tower_.projector) deliver_embedding();
  return true;
}

RowSpan CpuEncoder::picture(size_t frame) const {
  const size_t lines = pass_.grid.height * tower_.patch_side;
  const size_t width = pass_.grid.width * tower_.patch_side * kChannels;
  return shaped(workspace_.pixels, pass_.frames.size() * lines, width).slice(frame * lines, lines);
}

RowSpan CpuEncoder::patch_rows() const { return workspace_.hidden.slice(tower_.prefix.rows, pass_.grid.count()); }

std::span<const float> CpuEncoder::floats(const sdk::Vector& vector) {
  std::vector<float>& values = vectors_[&vector];
  if (values.size() != vector.size) values = vector.values();
  return values;
}

void CpuEncoder::apply(const Linear& linear, RowSpan x, RowSpan y) {
  multiply(pool_, linear.weight, x, y);
  const std::span<const float> bias = floats(linear.bias);
  pool_.for_each(y.count, y.width, [&](size_t row) { add_bias(y[row], bias); });
}

void CpuEncoder::apply(const LayerNorm& norm, RowSpan x, RowSpan y) {
  const std::span<const float> gain = floats(norm.gain);
  const std::span<const float> bias = floats(norm.bias);
  pool_.for_each(x.count, 32 * x.width, [&](size_t row) { layer_norm(x[row], gain, bias, tower_.epsilon, y[row]); });
}

void CpuEncoder::add_to(RowSpan residual, const Linear& linear, const sdk::Vector& scale, RowSpan x) {
  const RowSpan branch = shaped(workspace_.outputs, x.count, tower_.width);
  apply(linear, x, branch);
  const std::span<const float> factors = floats(scale);
  pool_.for_each(x.count, branch.width, [&](size_t row) { add_branch(branch[row], factors, residual[row]); });
}

void CpuEncoder::resize(size_t frame, size_t first, size_t count) {
  const Filter filter = tower_.preprocessing.filter;
  const RowSpan resized = picture(frame);
  const RowSpan band = shaped(workspace_.band, count, resized.width);
  const uint8_t* lines = pass_.frames[frame] + first * pass_.width * kChannels;
  const size_t columns = resized.width / kChannels;
  pool_.split(columns, 64 * count * (1 + pass_.width / columns), [&](Range range) {
    resize_across(filter, lines, pass_.width, range, band);
    const size_t start = range.begin * kChannels;
    const size_t width = (range.end - range.begin) * kChannels;
    resize_down(filter, band.columns(start, width), first, pass_.height, resized.columns(start, width));
  });
}

void CpuEncoder::embed(size_t first, size_t count) {
  const sdk::Matrix& embedder = pass_.frames.size() == 1 ? tower_.embedder : *tower_.video_embedder;
  const RowSpan values = shaped(workspace_.inputs, count, embedder.cols);
  const size_t side = tower_.patch_side;
  const Grid grid = pass_.grid;
  pool_.for_each(count, 16 * values.width, [&](size_t row) {
    const size_t y = (first + row) / grid.width;
    const size_t x = (first + row) % grid.width;
    for (size_t frame = 0; frame < pass_.frames.size(); ++frame) {
      const RowSpan patch = picture(frame).slice(y * side, side).columns(x * side * kChannels, side * kChannels);
      take_patch(tower_.preprocessing, patch, values[row].subspan(frame * tower_.embedder.cols));
    }
  });
  const RowSpan hidden = patch_rows().slice(first, count);
  multiply(pool_, embedder, values, hidden);

  const RowSpan scratch = shaped(workspace_.outputs, count, tower_.width);
  const auto blend = [&](size_t index) {
    return blend_at(tower_.table_side, std::max(grid.width, grid.height), index, tower_.align_corners);
  };
  pool_.for_each(count, 32 * hidden.width, [&](size_t row) {
    add_position(tower_.positions, tower_.table_side, blend((first + row) / grid.width),
                 blend((first + row) % grid.width), scratch[row], hidden[row]);
  });
}

void CpuEncoder::start_block(const Block& block, size_t first, size_t count) {
  const RowSpan normed = shaped(workspace_.inputs, count, tower_.width);
  apply(block.norm1, workspace_.hidden.slice(first, count), normed);
  size_t column = 0;
  for (const Linear& part : block.qkv) {
    apply(part, normed, workspace_.qkv.slice(first, count).columns(column, part.weight.rows));
    column += part.weight.rows;
  }
}

void CpuEncoder::finish_block(const Block& block, size_t first, size_t count) {
  const RowSpan qkv = workspace_.qkv.slice(0, tower_.prefix.rows + pass_.grid.count());
  const RowSpan x = shaped(workspace_.inputs, count, tower_.width);
  const size_t head_width = tower_.head_width();
  const size_t runs = (count + kAttentionQueries - 1) / kAttentionQueries;
  pool_.for_each(tower_.heads * runs, 2 * kAttentionQueries * qkv.count * head_width, [&](size_t task) {
    const size_t column = task / runs * head_width;
    const size_t start = task % runs * kAttentionQueries;
    const size_t queries = std::min(kAttentionQueries, count - start);
    const auto part = [&](size_t index) { return qkv.columns(index * tower_.width + column, head_width); };
    attention(part(0).slice(first + start, queries), part(1), part(2),
              x.slice(start, queries).columns(column, head_width));
  });
  const RowSpan hidden = workspace_.hidden.slice(first, count);
  add_to(hidden, block.projection, block.attention_scale, x);

  const RowSpan inner = shaped(workspace_.inner, count, tower_.mlp_width());
  apply(block.norm2, hidden, x);
  apply(block.up, x, inner);
  pool_.for_each(count, 128 * inner.width, [&](size_t row) { erf_gelu(inner[row]); });
  add_to(hidden, block.down, block.mlp_scale, inner);
}

void CpuEncoder::project(size_t first, size_t count) {
  const Projector& projector = *tower_.projector;
  const RowSpan joined = shaped(workspace_.inputs, count, projector.up.cols);
  const RowSpan patches = patch_rows();
  for (size_t row = 0; row < count; ++row) {
    for (uint32_t part = 0; part < kPatchesPerRow; ++part) {
      const uint32_t patch = formula::shuffled_patch(pass_.grid.width, first + row, part);
      std::ranges::copy(patches[patch], &joined[row][part * patches.width]);
    }
    sdk::cpu::rms_norm(joined[row], floats(projector.gain).data(), Projector::kEpsilon, joined[row]);
  }
  const RowSpan inner = shaped(workspace_.inner, count, projector.up.rows);
  multiply(pool_, projector.up, joined, inner);
  pool_.for_each(count, inner.width, [&](size_t row) { sdk::cpu::relu2(inner[row]); });
  const RowSpan rows = shaped(workspace_.outputs, count, projector.down.rows);
  multiply(pool_, projector.down, inner, rows);
  std::transform(rows.data, rows.data + count * rows.width, pass_.rows + first * rows.width, sdk::float_to_bf16);
}

void CpuEncoder::deliver_embedding() {
  float* summary = pass_.summary;
  for (const uint32_t row : tower_.summary_rows) summary = std::ranges::copy(workspace_.hidden[row], summary).out;
  const RowSpan patches = patch_rows();
  if (pass_.features != nullptr) std::copy_n(patches.data, patches.count * patches.width, pass_.features);
}

}  // namespace tf::radio::cpu
