#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "core/device/sampler.h"
#include "core/plugins/language_instance.h"
#include "core/serving/lanes/drafter.h"
#include "core/serving/lanes/page_pool.h"
#include "core/serving/lanes/stream.h"

namespace tf::core {

// Runs one round after another: draft, verify, accept, keep. Its buffers are reused from each to the next.
class RoundRunner {
 public:
  // The drafter may be null.
  RoundRunner(LanguageInstance& instance, PagePool& pool, std::vector<int32_t> eos_tokens, Drafter* drafter);

  // Starts a round. Every stream has read its pieces and holds pages for all its tokens. One that fails is marked
  // ended, and has no window. In a `plain` round each has one row. The result is valid until the next call.
  Windows prepare(std::span<Stream* const> offered, bool plain);
  uint32_t rows() const { return rows_; }
  // One of these follows the pass. Streams that finish or fail are marked ended. `seconds` is for a round that ran
  // alone. Returns the number of tokens that the replies gained.
  uint32_t finish(std::optional<double> seconds);
  void fail(const char* error);
  void set_drafter(Drafter* drafter) { drafter_ = drafter; }

  uint64_t drafted() const { return drafted_; }
  uint64_t accepted() const { return accepted_; }

 private:
  struct Window {
    Stream* stream = nullptr;
    bool is_replay = false;
    std::vector<int32_t> tokens;
    std::vector<int32_t> drawn;
    std::vector<float> logits;
    std::vector<tf_row_logprobs> logprobs;
    std::vector<Steerer> draft_steerers;  // the first row's is the stream's own
    // For each row. A pointer is null for a row that is not steered.
    std::vector<tf_steering> steering;
    std::vector<const tf_steering*> steering_pointers;
    tf_sampling sampling{};
    tf_window abi{};

    // A replay has none.
    Steerer& steerer(size_t row) { return row == 0 ? stream->steerer.value() : draft_steerers[row - 1]; }
  };

  // Returns the window's rows.
  uint32_t lay_out(Stream& stream, uint32_t share);
  // Returns the round's rows.
  uint32_t add_drafts(std::span<Stream* const> streams, uint32_t rows);
  bool add_draft(Window& window, int32_t draft) const;
  const tf_window* describe(Window& window) const;
  void score(const Window& window);
  std::span<const float> logits_of(const Window& window, uint32_t row) const;
  void advance(Window& window, Stream::Clock::time_point now);
  // Returns the rows to keep.
  uint32_t accept(Window& window, Stream::Clock::time_point now);
  bool plugin_draws(const Window& window, uint32_t row) const;
  Logprobs logprobs_at(const Window& window, uint32_t row, int32_t token) const;
  int32_t sample(const Window& window, uint32_t row);
  void emit(Stream& stream, int32_t token, Stream::Clock::time_point now) const;
  bool in_vocabulary(int32_t token) const;

  LanguageInstance& instance_;
  PagePool& pool_;
  std::vector<int32_t> eos_tokens_;
  Drafter* drafter_;
  Sampler sampler_;
  std::vector<Window> by_lane_;
  std::vector<Stream*> streams_;  // of this round
  std::vector<Proposal> proposals_;
  std::vector<const tf_window*> submitted_;
  uint32_t rows_ = 0;
  uint64_t drafted_ = 0;
  uint64_t accepted_ = 0;
};

}  // namespace tf::core
