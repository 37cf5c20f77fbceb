// Fixed streams of tokens, taken through an instance in the ways that must not change a row's bits.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "core/plugins/language_instance.h"

namespace tf::check {

inline constexpr uint32_t kStreamContext = 256;

// An open lane on stream `number`. It closes with the object.
class Stream {
 public:
  Stream(core::LanguageInstance& instance, uint32_t lane, uint32_t number);
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;
  ~Stream() { instance_.close_lane(lane_); }

  uint32_t position() const { return position_; }
  uint32_t prompt_length() const { return prompt_length_; }
  bool ended() const { return position_ == prompt_length_ + steps_; }

  // Reads the prompt up to `end`, in pieces of at most `piece_rows`.
  void read(uint32_t end, uint32_t piece_rows = UINT32_MAX);
  void read_all() { read(prompt_length_); }
  // Sets up the next piece, of at most `rows`, for the caller's pass. `advance` follows that pass.
  const tf_piece* offer_piece(uint32_t rows);
  void advance();
  std::vector<std::byte> save();
  void restore(uint32_t position, std::span<std::byte> state);

  // Sets up a window whose first `right` rows follow the stream, with `wrong` more that do not.
  const tf_window* offer(uint32_t right, uint32_t wrong = 0);
  // After its round: keeps the right rows, and notes what they gave.
  void keep();
  // One plain step, and as many as reach the end.
  void step();
  void finish();

  // Throws InputError, naming the first row that differs from `expected`'s.
  void require_same_rows(const std::vector<uint64_t>& expected) const;
  // A hash of each kept row's logits and draw.
  const std::vector<uint64_t>& rows() const { return rows_; }

  // From now on it asks for the logprobs of its pieces or of its windows, checks them, and notes a hash of each row's.
  void score_pieces() { scores_pieces_ = true; }
  void score_windows() { scores_windows_ = true; }
  const std::vector<uint64_t>& scores() const { return scores_; }
  void require_same_scores(const std::vector<uint64_t>& expected) const;

 private:
  tf_row_logprobs* blank_logprobs(bool are_wanted, size_t rows);

  core::LanguageInstance& instance_;
  const uint32_t lane_;
  const uint32_t prompt_length_;
  const uint32_t steps_;
  const tf_sampling sampling_;
  std::vector<int32_t> tokens_;
  uint32_t position_ = 0;
  std::vector<uint64_t> rows_;
  bool scores_pieces_ = false;
  bool scores_windows_ = false;
  std::vector<uint64_t> scores_;

  uint32_t right_ = 0;
  std::vector<int32_t> offered_;
  std::vector<int32_t> drawn_;
  std::vector<float> logits_;
  std::vector<tf_row_logprobs> logprobs_;
  tf_piece piece_{};
  tf_window window_{};
};

}  // namespace tf::check
