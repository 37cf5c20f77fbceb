// Each target runs on its own values, so a block's input already differs. The block is judged by what it adds to the
// residual, whose relative difference may have a variance of
//
//     its own roundings + kGain * (the input's measured difference)^2 + 2 * (the share of its experts that differ)
//
// The last term is for near-ties in routing: an expert that is swapped takes its part away, and brings an unrelated
// one.
#include "host/verify/agreement.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstring>
#include <stdexcept>
#include <string>
#include <string_view>

#include "host/verify/reading.h"

namespace tf::host::verification {
namespace {

constexpr size_t kPromptRows = 16;
constexpr size_t kWindowRows = 8;

// Attention is the most sensitive block: it multiplies a variance by about 9, and rounds to bf16 three times on either
// side of the softmax. One such rounding has a relative variance of 2^-16 / 3.
constexpr double kGain = 9;
constexpr double kOwnVariance = (3 * kGain + 3) * 0x1p-16 / 3;
constexpr double kMargin = 4;  // those figures are for random weights, and trained ones are less even
// Noise of relative size e in a router's logits swaps a share of about e. This much more covers the luck of a few rows.
constexpr double kChanceSwaps = 0.125;

template <typename Value>
void append(std::vector<Value>& values, const tf_tensor& tensor) {
  const size_t before = values.size();
  values.resize(before + tensor.bytes / sizeof(Value));
  std::memcpy(values.data() + before, tensor.data, (values.size() - before) * sizeof(Value));
}

// Takes "block.N.output" and "block.N.experts".
void record(void* trace, const tf_tensor* tensor) {
  constexpr std::string_view kPrefix = "block.";
  const std::string_view name = tensor->name;
  const std::string_view dtype = tensor->dtype;
  if (!name.starts_with(kPrefix)) return;
  uint32_t index = 0;
  const std::string_view suffix = std::from_chars(name.data() + kPrefix.size(), name.data() + name.size(), index).ptr;
  auto& blocks = static_cast<Trace*>(trace)->blocks;
  if (suffix == ".output" && dtype == "F32") append(blocks[index].output, *tensor);
  if (suffix == ".experts" && dtype == "I32") append(blocks[index].experts, *tensor);
}

// The RMS over rows of each row's relative difference, so that a few huge rows cannot hide the others.
double difference(std::span<const float> actual, std::span<const float> expected, size_t rows) {
  const size_t width = expected.size() / rows;
  double sum = 0;
  for (size_t row = 0; row < rows; ++row) {
    double error = 0;
    double size = 0;
    for (size_t i = row * width; i < (row + 1) * width; ++i) {
      error += std::pow(static_cast<double>(actual[i]) - expected[i], 2);
      size += std::pow(expected[i], 2);
    }
    if (error != 0) sum += error / size;
  }
  return std::sqrt(sum / static_cast<double>(rows));
}

double swapped_share(std::span<const int32_t> actual, std::span<const int32_t> expected, size_t rows) {
  const size_t top_k = expected.size() / rows;
  if (top_k == 0) return 0;
  double swapped = 0;
  for (size_t i = 0; i < rows * top_k; ++i) {
    if (std::ranges::count(actual.subspan(i / top_k * top_k, top_k), expected[i]) == 0) ++swapped;
  }
  return swapped / static_cast<double>(rows * top_k);
}

double allowance(double input_difference, double swapped) {
  return kMargin * std::sqrt(kOwnVariance + kGain * input_difference * input_difference + 2 * swapped);
}

// What a block added. The embeddings are not traced, so they count as part of the first block's.
std::vector<float> added_by(const Trace& trace, uint32_t index) {
  const auto block = trace.blocks.find(index);
  std::vector<float> added = block->second.output;
  if (block == trace.blocks.begin()) return added;
  const std::vector<float>& input = std::prev(block)->second.output;
  for (size_t i = 0; i < added.size(); ++i) added[i] -= input.at(i);
  return added;
}

void require_same_shapes(const Trace& actual, const Trace& expected) {
  const auto same = [](const auto& one, const auto& other) {
    return one.first == other.first && one.second.output.size() == other.second.output.size() &&
           one.second.experts.size() == other.second.experts.size();
  };
  if (!std::ranges::equal(actual.blocks, expected.blocks, same)) {
    throw std::runtime_error("the targets' traces have different blocks or shapes");
  }
}

// Returns the difference of the last residuals.
double compare_blocks(Report& report, const Trace& actual, const Trace& expected) {
  double input_difference = 0;
  for (const auto& [index, theirs] : expected.blocks) {
    const Trace::Block& ours = actual.blocks.at(index);
    const double found = difference(added_by(actual, index), added_by(expected, index), expected.rows);
    const double swapped = swapped_share(ours.experts, theirs.experts, expected.rows);
    const double allowed = allowance(input_difference, swapped);
    const double allowed_swaps = kChanceSwaps + kMargin * input_difference;
    input_difference = difference(ours.output, theirs.output, expected.rows);
    std::string text =
        fmt::format("off by {:.1e} of {:.1e} allowed; residual {:.1e}", found, allowed, input_difference);
    if (!theirs.experts.empty()) {
      text += fmt::format("; experts {:.1f}% of {:.1f}%", 100 * swapped, 100 * allowed_swaps);
    }
    report.check(fmt::format("block {}", index), found <= allowed && swapped <= allowed_swaps, text);
  }
  return input_difference;
}

void compare_logits(Report& report, const Trace& actual, const Trace& expected, double input_difference) {
  const auto rows = static_cast<double>(expected.logits.size());
  double variance = 0;
  double divergence = 0;
  size_t same_best = 0;
  for (size_t row = 0; row < expected.logits.size(); ++row) {
    const std::vector<float>& ours = actual.logits.at(row);
    const std::vector<float>& theirs = expected.logits[row];
    variance += std::pow(difference(ours, theirs, 1), 2) / rows;
    const double our_total = log_sum_exp(ours);
    const double their_total = log_sum_exp(theirs);
    for (size_t i = 0; i < theirs.size(); ++i) {
      divergence += std::exp(theirs[i] - their_total) * (theirs[i] - their_total - (ours[i] - our_total)) / rows;
    }
    if (std::ranges::max_element(ours) - ours.begin() == std::ranges::max_element(theirs) - theirs.begin()) ++same_best;
  }
  const double allowed = allowance(input_difference, 0);
  report.check("logits", std::sqrt(variance) <= allowed,
               fmt::format("off by {:.1e} of {:.1e} allowed; KL {:.1e}; the same best token in {} of {} rows",
                           std::sqrt(variance), allowed, divergence, same_best, expected.logits.size()));
}

}  // namespace

Trace record_trace(core::LanguageInstance& instance, std::span<const int32_t> tokens) {
  Trace trace;
  trace.rows = kPromptRows + kWindowRows;
  if (!instance.trace(record, &trace)) return trace;
  try {
    read_text(instance, tokens.first(trace.rows), kPromptRows,
              [&](std::span<const float> logits) { trace.logits.emplace_back(logits.begin(), logits.end()); });
  } catch (...) {
    instance.trace(nullptr, nullptr);
    throw;
  }
  instance.trace(nullptr, nullptr);
  return trace;
}

void compare_traces(Report& report, const Trace& actual, const Trace& expected) {
  if (actual.blocks.empty() || expected.blocks.empty()) return report.untested("blocks", "the plugin traces none");
  require_same_shapes(actual, expected);
  compare_logits(report, actual, expected, compare_blocks(report, actual, expected));
}

}  // namespace tf::host::verification
