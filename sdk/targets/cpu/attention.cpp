#include "sdk/engine/device_buffer.h"
#include "sdk/model/footprint.h"
#include "sdk/ops/attention/cpu.h"
#include "sdk/ops/rope/cpu.h"
#include "sdk/targets/cpu/mixer.h"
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

class AttentionMixer final : public Mixer {
 public:
  AttentionMixer(const Attention& attention, const Setting& setting)
      : attention_(attention),
        memory_(setting.device, setting.config.pool_tokens * token_bytes(attention)),
        cache_{memory_.as<uint16_t>(), kPageTokens, attention.kv_heads, attention.head_dim} {}

  void run(const Pass& pass, Rows input, Rows output) override {
    Scratch scratch = pass.scratch;
    const AttentionBuffers buffers(attention_, input.count, scratch);
    multiply(pass.pool, attention_.q_proj, input, buffers.queries);
    multiply(pass.pool, attention_.k_proj, input, buffers.keys);
    multiply(pass.pool, attention_.v_proj, input, buffers.values);
    size_t first_row = 0;
    for (const Run& run : pass.runs) {
      attend(pass.pool, run, buffers, first_row);
      first_row += run.tokens.size();
    }
    multiply(pass.pool, attention_.o_proj, buffers.mixed, output);
  }

 private:
  void attend(ThreadPool& pool, const Run& run, const AttentionBuffers& buffers, size_t first_row) const {
    const size_t rows = run.tokens.size();
    for (uint32_t i = 0; i < rows; ++i) {
      const size_t row = first_row + i;
      rope(buffers.queries[row], attention_.rope_frequencies, run.position + i);
      rope(buffers.keys[row], attention_.rope_frequencies, run.position + i);
      store_kv(cache_, run.pages, run.position + i, buffers.keys[row].data(), buffers.values[row].data());
    }
    // Neighbouring tasks share a KV head, and find it in the cache.
    const size_t head_cost = (run.position + rows) * (2 * cache_.head_dim + kExpCost);
    pool.for_each(attention_.heads * rows, head_cost, [&](size_t task) {
      const size_t head = task / rows;
      const size_t i = task % rows;
      const size_t column = head * cache_.head_dim;
      attention(cache_, run.pages, run.position + i + 1, head / (attention_.heads / attention_.kv_heads),
                &buffers.queries[first_row + i][column], &buffers.mixed[first_row + i][column]);
    });
  }

  const Attention& attention_;
  DeviceBuffer memory_;
  KvPages cache_;
};

}  // namespace

MixerBytes measure(const Attention& attention) { return {.scratch = scratch_bytes<AttentionBuffers>(attention)}; }

std::unique_ptr<Mixer> lower(const Attention& attention, const Setting& setting) {
  return std::make_unique<AttentionMixer>(attention, setting);
}

}  // namespace tf::sdk::cpu
