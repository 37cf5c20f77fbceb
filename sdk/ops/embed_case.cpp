#include <algorithm>

#include "sdk/contract/op.h"
#include "sdk/contract/weights.h"
#include "sdk/ops/embed.h"

namespace tf::sdk::contract {
namespace {

// variant: the vocabulary. Every value comes back as it was decoded, so this is the case of the repacking too.
void embed(Trial& trial, Format format, bool in_batch) {
  const uint32_t rows = trial.shape().rows;
  const uint32_t width = trial.shape().n;
  const uint32_t vocab = trial.shape().variant;
  const Weights& table = Weights::of(trial, format, 1, vocab, width);
  std::vector<int32_t> tokens(rows);
  for (uint32_t row = 0; row < rows; ++row) tokens[row] = vocab - 1 - (trial.first_row() + row) * 7919 % vocab;

  const Tensor output = trial.output(rows, width, Layout::kRows);
  Batch batch = batch_of(windows(trial, kOnePrompt));
  if (in_batch) std::ranges::copy(tokens, batch.tokens);
  run_op(trial, pass_of(trial, Role::kPrefill, batch),
         Embed{table.packed(), as_rows(output), in_batch ? nullptr : trial.input(tokens)});

  const double scale = table.matrix().scale();
  trial.check(output, {}, row_by_row([&](uint32_t row) {
                std::vector<float> values(width);
                table.unscaled_row(0, tokens[row], trial.on_cuda(), values);
                std::vector<Expected> expected(width);
                for (uint32_t i = 0; i < width; ++i) expected[i].want = scale * values[i];
                return expected;
              }));
}

}  // namespace

void add_embed_cases(Cases& cases) {
  for (const Format format : kAllFormats) {
    const uint32_t block = block_values(format);
    Case entry{.name = std::string("embed.") + format_name(format),
               .body = [format](Trial& trial) { embed(trial, format, true); },
               .kernels = {"repack_tiles<*>", "embed_tokens<*>"},
               .served = {{131, whole_blocks(format, 641), 0, 131}, {17, 4096 + block, 0, 17}},
               .small = {{19, whole_blocks(format, 261), 0, 19}},
               .tiles = {.n = {whole_blocks(format, 128), block, block}},
               .invariance = Invariance::kRound,
               .takes_floats = false,
               .ops = {Embed::kName}};
    if (format == Format::kBF16) entry.served.push_back({2048, 4096, 0, 131072});
    cases.add(entry);
    if (format != Format::kQ8_0) continue;
    entry.name += ".own_tokens";
    entry.body = [format](Trial& trial) { embed(trial, format, false); };
    cases.add(entry);
  }
}

}  // namespace tf::sdk::contract
