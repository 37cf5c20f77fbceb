#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <thread>
#include <vector>

#include "abi/draft.h"
#include "abi/generate.h"
#include "abi/inspect.h"
#include "abi/snapshot.h"
#include "core/serving/request.h"

namespace tf::testing {

inline constexpr uint32_t kFakeVocab = 32;
// Never drawn. Every logit after it is NaN.
inline constexpr int32_t kPoisonToken = kFakeVocab - 1;

inline constexpr uint32_t kFakeDepth = 7;

tf_generate_plan fake_plan();
// With every feature of the ABI but embeddings, 256 lanes and passes of 8,192 rows.
tf_generate_plan fake_plan_with_passes();

// The `count` tokens that follow a prompt, worked out with no lanes, windows or pages.
std::vector<int32_t> fake_reply(std::span<const int32_t> prompt, const core::Sampling& sampling, size_t count);

// An instance of tf.generate/1 whose logits are a hash of the lane's tokens and of the role each was read in, so any
// slip of the host's changes the reply. It also holds the host to every promise of the ABI.
class FakeModel {
 public:
  struct Call {
    std::string name;
    uint32_t lane = 0;  // for a round, the number of windows or proposals
    uint32_t rows = 0;
    uint32_t position = 0;  // of a piece
  };

  FakeModel(const tf_generate_plan& plan, const tf_generate_config& config);

  // Without plan, create and destroy.
  static tf_generate generate_table();
  static tf_draft draft_table();
  static const tf_snapshot* snapshot_table();
  static const tf_inspect* inspect_table();
  static FakeModel& from(tf_instance* instance) { return *reinterpret_cast<FakeModel*>(instance); }
  // Makes the calling thread the model thread.
  tf_instance* start();
  bool on_model_thread() const { return std::this_thread::get_id() == thread_; }
  uint32_t open_lanes() const;

  std::vector<std::string> violations;
  // A pass is noted with its pieces' rows, and then as the calls that it stands for.
  std::vector<Call> calls;
  uint64_t logit_rows = 0;  // that the host has fetched
  // Sees each call first; any status but TF_OK is returned in the call's place.
  std::function<tf_status(const Call&)> interfere;
  // Asked for each draft; without it, all are wrong.
  std::function<bool()> draft_is_right;
  uint32_t lookahead = 0;

 private:
  struct Lane {
    bool open = false;
    bool had_window = false;
    std::vector<uint64_t> states;  // after each row, those of a window that awaits `keep` included
    uint32_t undecided_rows = 0;
    size_t most_rows = 0;
    std::optional<int32_t> read_ahead;
  };

  tf_status enter(const Call& call, tf_error* error);
  void expect(bool promise, const char* what);
  void append(Lane& lane, std::span<const int32_t> tokens, bool in_window);
  bool has(uint32_t feature) const { return (plan_.features & feature) != 0; }
  uint32_t pass_rows() const;
  void take_pages(Lane& lane, size_t rows);
  tf_status open_lane(uint32_t lane, tf_error* error);
  void close_lane(uint32_t lane);
  tf_status prompt(const tf_piece& piece, tf_error* error);
  tf_status submit(std::span<const tf_window* const> windows, tf_error* error);
  tf_status submit_pass(std::span<const tf_piece* const> pieces, std::span<const tf_window* const> windows,
                        tf_error* error);
  tf_status collect(tf_error* error);
  tf_status keep(uint32_t lane, uint32_t rows, tf_error* error);
  tf_status propose(std::span<const tf_proposal* const> proposals, tf_error* error);
  tf_status save(uint32_t lane, const tf_snapshot_bytes& to, tf_error* error);
  tf_status restore(uint32_t lane, uint32_t position, const tf_snapshot_bytes& from, tf_error* error);

  tf_generate_plan plan_;
  tf_generate_config config_;
  std::thread::id thread_;
  std::vector<Lane> lanes_;
  std::vector<const tf_window*> in_flight_;
  bool is_submitted_ = false;
  bool faulted_ = false;
  double rounds_ = 0;
};

}  // namespace tf::testing
