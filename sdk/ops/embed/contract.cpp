#include <algorithm>

#include "sdk/contract/cuda.h"
#include "sdk/contract/weights.h"
#include "sdk/ops/embed/cpu.h"
#ifdef TF_WITH_CUDA
#include "sdk/ops/embed/cuda.h"
#endif

namespace tf::sdk::contract {
namespace {

// variant: the vocabulary. Every value comes back as it was decoded, so this is the case of the repacking too.
void embed(Trial& trial, Format format) {
  const uint32_t rows = trial.shape().rows;
  const uint32_t width = trial.shape().n;
  const uint32_t vocab = trial.shape().variant;
  const Weights& table = Weights::of(trial, format, 1, vocab, width);
  std::vector<int32_t> tokens(rows);
  for (uint32_t row = 0; row < rows; ++row) tokens[row] = vocab - 1 - (trial.first_row() + row) * 7919 % vocab;

  const Tensor output = trial.output(rows, width, Layout::kRows);
  if (trial.on_cuda()) {
#ifdef TF_WITH_CUDA
    cuda::Batch batch = batch_of(windows(trial, kOnePrompt));
    std::ranges::copy(tokens, batch.tokens);
    run_op(trial, pass_of(trial, cuda::Role::kPrompt, batch), cuda::Embed{table.packed(), as_rows(output)});
#endif
  } else {
    trial.run([&] { cpu::embed(table.matrix(), tokens, output.cpu()); });
  }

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
               .body = [format](Trial& trial) { embed(trial, format); },
               .kernels = {"repack_tiles<*>", "embed_tokens<*>"},
               .served = {{131, whole_blocks(format, 641), 0, 131}, {17, 4096 + block, 0, 17}},
               .small = {{19, whole_blocks(format, 261), 0, 19}},
               .tiles = {.n = {whole_blocks(format, 128), block, block}},
               .invariance = Invariance::kRound,
               .takes_floats = false};
    if (format == Format::kBF16) entry.served.push_back({2048, 4096, 0, 131072});
    cases.add(entry);
  }
}

}  // namespace tf::sdk::contract
