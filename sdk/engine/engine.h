#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "sdk/engine/decoder.h"
#include "sdk/engine/lane_table.h"
#include "sdk/engine/prefiller.h"
#include "sdk/engine/proposer.h"
#include "sdk/engine/snapshots.h"

namespace tf::sdk {

// A model running on a target: tf.generate/1, tf.draft/1, tf.snapshot/1 and tf.handover/1 in C++, whose comments say
// what each call does. A refused call throws TF_BAD_ARGUMENT and changes nothing. If the target fails midway, this and
// every later call throws TF_DEVICE_FAULT.
class Engine {
 public:
  // The device, and the memory that the model's weights lie in, outlive it.
  Engine(Model model, const Target& target, const tf_device& device, const tf_generate_config& config);
  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;

  void open_lane(uint32_t lane);
  void close_lane(uint32_t lane) noexcept;
  void prompt(const tf_piece& piece);
  void submit(std::span<const tf_window* const> windows) { submit_pass({}, windows); }
  void submit_pass(std::span<const tf_piece* const> pieces, std::span<const tf_window* const> windows);
  void collect();
  void keep(uint32_t lane, uint32_t rows);

  void propose(std::span<const tf_proposal* const> proposals);

  const Snapshots& snapshots() const { return snapshots_; }
  void save(uint32_t lane, const tf_snapshot_bytes& to);
  void restore(uint32_t lane, uint32_t position, const tf_snapshot_bytes& from);

  std::vector<uint32_t> hand_over();
  void take_over(std::span<const uint32_t> books);

  Counters counters() const;
  // An empty sink ends the tracing.
  void trace(TraceSink sink) { loaded_.trace = std::move(sink); }

  const Model& model() const { return model_; }
  const Plan& plan() const { return plan_; }
  const std::string& numerics() const { return numerics_; }

 private:
  void check_idle() const;
  void check_tokens(const int32_t* tokens, uint32_t rows, uint32_t max_rows, const char* kind) const;
  void check_piece(const tf_piece* piece) const;
  void check_window(const tf_window* window) const;
  void check_proposal(const tf_proposal* proposal) const;
  template <typename Work>
  void execute(const Work& work);

  Model model_;
  Plan plan_;
  tf_generate_config config_;
  bool samples_;
  std::string numerics_;
  LaneTable lanes_;
  std::vector<Run> pass_;  // submitted and not yet collected
  std::string fault_;
  LoadedModel loaded_;  // so far down that its queued work ends before anything above does
  Prefiller prefiller_;
  Decoder decoder_;
  std::optional<Proposer> proposer_;
  Snapshots snapshots_;
};

}  // namespace tf::sdk
