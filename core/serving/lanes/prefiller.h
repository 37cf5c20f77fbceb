#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <tuple>
#include <vector>

#include "core/plugins/language_instance.h"
#include "core/serving/cache/prompt_cache.h"
#include "core/serving/lanes/fair_queue.h"
#include "core/serving/lanes/pass_costs.h"
#include "core/serving/lanes/stream.h"

namespace tf::core {

// Chooses the pieces of each pass, and takes in what they give. Its buffers are reused from each pass to the next.
class Prefiller {
 public:
  explicit Prefiller(LanguageInstance& instance) : instance_(instance), by_lane_(instance.config().lanes) {}

  // `window_rows` are those of the streams that decode, which the pass must not hold up for long. The cache may be
  // null. The result is valid until the next call.
  Pieces choose(Streams running, const FairQueue& queue, uint32_t window_rows, const PromptCache* cache);
  // After every pass or round, and before `finish`.
  void pass_took(Pieces pieces, uint32_t window_rows, double seconds);
  // Moves the pieces' streams on, tells them their logprobs, and saves their states. Some may be marked ended.
  void finish(Pieces pieces, PromptCache* cache);
  void fail(Pieces pieces, const char* error);

  uint64_t rows_read() const { return rows_read_; }

 private:
  struct Piece {
    Stream* stream = nullptr;
    std::vector<const uint16_t*> embeddings;
    std::vector<tf_row_logprobs> logprobs;
    tf_piece abi{};
  };
  // What is left of a pass.
  struct Room {
    uint32_t rows;
    double seconds;
  };

  void line_up(Streams running, const FairQueue& queue);
  double crowd_factor(Streams running) const;
  Room room_beside(uint32_t window_rows, double factor) const;
  // Of `wanted` rows from the stream's position.
  uint32_t rows_within(const Room& room, const Stream& stream, uint32_t wanted) const;
  double seconds_for(const Stream& stream, uint32_t rows) const;
  const tf_piece* describe(Stream& stream, uint32_t rows);
  void score(const Piece& piece) const;
  void save_states(Pieces pieces, PromptCache* cache);

  LanguageInstance& instance_;
  PassCosts costs_;
  std::vector<Piece> by_lane_;
  std::vector<std::tuple<uint64_t, uint64_t, Stream*>> line_;  // by rank, then by admission
  std::vector<const tf_piece*> chosen_;
  uint64_t turn_ = 0;
  uint32_t rows_tried_ = 0;             // the most of any recent pass that others waited for
  uint64_t rounds_without_pieces_ = 0;  // since a pass for which nobody waited
  bool others_wait_ = false;
  double last_pass_at_ = 0;
  double save_seconds_ = 0;  // of one state, when some were last saved
  uint64_t rows_read_ = 0;
};

}  // namespace tf::core
