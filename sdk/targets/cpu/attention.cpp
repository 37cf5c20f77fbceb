#include "sdk/targets/cpu/attention.h"

#include "sdk/model/footprint.h"
#include "sdk/ops/rope/cpu.h"
#include "sdk/targets/cpu/products.h"

namespace tf::sdk::cpu {
namespace {

static_assert(kPageTokens <= KvPages::kMaxPageTokens);

struct AttentionBuffers {
  Rows queries;
  Rows keys;
  Rows values;
  Rows mixed;

  AttentionBuffers(const Attention& attention, size_t rows, Scratch& scratch)
      : queries(scratch.take(rows, attention.q_proj.rows)),
        keys(scratch.take(rows, attention.k_proj.rows)),
        values(scratch.take(rows, attention.v_proj.rows)),
        mixed(scratch.take(rows, attention.o_proj.cols)) {}
};

}  // namespace

AttentionMixer::AttentionMixer(const Attention& attention, const Setting& setting)
    : attention_(attention),
      memory_(setting.lane_buffers.take(setting.config.pool_tokens * token_bytes(attention))),
      cache_{memory_.as<uint16_t>(), kPageTokens, attention.kv_heads, attention.head_dim} {}

void AttentionMixer::run(const Pass& pass, Rows input, Rows output) {
  remember(pass, input);
  Scratch scratch = pass.scratch;
  const AttentionBuffers buffers(attention_, input.count, scratch);
  multiply(pass.pool, attention_.q_proj, input, buffers.queries);
  size_t first_row = 0;
  for (const Run& run : pass.runs) {
    const size_t rows = run.tokens.size();
    attend(pass.pool, run, buffers.queries.slice(first_row, rows), buffers.mixed.slice(first_row, rows));
    first_row += rows;
  }
  multiply(pass.pool, attention_.o_proj, buffers.mixed, output);
}

void AttentionMixer::remember(const Pass& pass, Rows input) {
  Scratch scratch = pass.scratch;
  const AttentionBuffers buffers(attention_, input.count, scratch);
  multiply(pass.pool, attention_.k_proj, input, buffers.keys);
  multiply(pass.pool, attention_.v_proj, input, buffers.values);
  for_each_row(pass.runs, [&](const Run& run, uint32_t position, size_t row) {
    rope(buffers.keys[row], attention_.rope_frequencies, position);
    store_kv(cache_, run.pages, position, buffers.keys[row].data(), buffers.values[row].data());
  });
}

void AttentionMixer::list_state(const Prefix& prefix, Regions& regions) const {
  const size_t whole_pages = prefix.position / kPageTokens;
  for (const uint32_t page : prefix.pages.first(whole_pages)) {
    regions.add(cache_.keys(page, 0), cache_.kv_heads * 2 * kPageTokens * cache_.head_dim);
  }
  const size_t tokens = prefix.position % kPageTokens;
  for (size_t head = 0; tokens > 0 && head < cache_.kv_heads; ++head) {
    const uint32_t page = prefix.pages[whole_pages];
    for (size_t i = 0; i < cache_.head_dim; ++i) regions.add(cache_.keys(page, head) + i * kPageTokens, tokens);
    regions.add(cache_.values(page, head), tokens * cache_.head_dim);
  }
}

void AttentionMixer::attend(ThreadPool& pool, const Run& run, Rows queries, Rows mixed) const {
  const size_t rows = queries.count;
  for (uint32_t i = 0; i < rows; ++i) rope(queries[i], attention_.rope_frequencies, run.position + i);
  // Neighbouring tasks share a KV head, and find it in the cache.
  const size_t head_cost = (run.position + rows) * (2 * cache_.head_dim + kExpCost);
  pool.for_each(attention_.heads * rows, head_cost, [&](size_t task) {
    const size_t head = task / rows;
    const size_t i = task % rows;
    const size_t column = head * cache_.head_dim;
    attention(cache_, run.pages, run.position + i + 1, head / (attention_.heads / attention_.kv_heads),
              &queries[i][column], &mixed[i][column]);
  });
}

MixerBytes measure(const Attention& attention) { return {.scratch = scratch_bytes<AttentionBuffers>(attention)}; }

std::unique_ptr<Mixer> lower(const Attention& attention, const Setting& setting) {
  return std::make_unique<AttentionMixer>(attention, setting);
}

}  // namespace tf::sdk::cpu
