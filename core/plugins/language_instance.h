#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "abi/draft.h"
#include "abi/generate.h"
#include "abi/handover.h"
#include "abi/inspect.h"
#include "abi/snapshot.h"
#include "core/device/lease.h"
#include "core/plugins/calls.h"
#include "core/util/call_board.h"

namespace tf::core {

using Pieces = std::span<const tf_piece* const>;
using Windows = std::span<const tf_window* const>;

struct InstanceSetup {
  const tf_generate* generate = nullptr;
  const tf_inspect* inspect = nullptr;  // optional
  const tf_checkpoint* checkpoint = nullptr;
  tf_generate_plan plan{};
  tf_generate_config config{};
  const tf_snapshot* snapshot = nullptr;   // optional
  const tf_handover* handover = nullptr;   // optional
  const tf_draft* draft = nullptr;         // set to load a drafter too
  const tf_checkpoint* drafter = nullptr;  // null for the checkpoint's own
  uint32_t max_depth = 0;
  std::function<double()> clock = steady_seconds;
  // Asked after each call but `create`. One that gives a reason voids the call and loses the instance.
  std::vector<std::function<std::string()>> weight_checks = {};
  Callee callee = {};
};

// One instance of tf.generate/1, living on the model thread. Calls throw PluginError. The plugin and the checkpoint
// must outlive it. A call that returns a double returns the seconds it took.
class LanguageInstance {
 public:
  LanguageInstance(const InstanceSetup& setup, std::unique_ptr<DeviceLease> lease);
  LanguageInstance(const LanguageInstance&) = delete;
  LanguageInstance& operator=(const LanguageInstance&) = delete;
  ~LanguageInstance();

  const tf_generate_plan& plan() const { return setup_.plan; }
  const tf_generate_config& config() const { return setup_.config; }
  bool has(uint32_t feature) const { return (plan().features & feature) != 0; }
  bool samples() const { return has(TF_GENERATE_DRAWS); }
  bool has_passes() const { return has(TF_GENERATE_PASSES); }
  // The most rows of one pass's pieces.
  uint32_t pass_rows() const { return std::max(config().pass_rows, plan().max_piece_rows); }
  // Seconds, on the clock that times its calls.
  double now() const { return setup_.clock(); }
  // Empty unless a call has lost the device or the weights. Every call then fails, or does nothing, without reaching
  // the plugin.
  const std::string& fault() const { return fault_; }

  void open_lane(uint32_t lane);
  void close_lane(uint32_t lane);
  // The plugin may read the token that follows `tokens` in memory: it must be the lane's next. `embeddings` are none,
  // or as tf_piece's.
  double prompt(uint32_t lane, std::span<const int32_t> tokens, std::span<const uint16_t* const> embeddings = {});
  // Submits and collects. A plugin without passes is given the pieces one by one, and then the windows.
  double run_pass(Pieces pieces, Windows windows);
  double run_round(Windows windows) { return run_pass({}, windows); }
  void keep(uint32_t lane, uint32_t rows);

  // 0 without a drafter.
  uint32_t max_depth() const { return setup_.max_depth; }
  double propose(std::span<const tf_proposal* const> proposals);

  // Nothing if the plugin has no snapshots, and then the next three may not be called.
  std::optional<tf_snapshot_info> describe_snapshots();
  uint64_t measure(uint32_t position);
  void save(uint32_t lane, const tf_snapshot_bytes& to);
  void restore(uint32_t lane, uint32_t position, const tf_snapshot_bytes& from);

  // Nothing if the plugin cannot hand its lanes over, and then the next two may not be called.
  std::optional<std::string> layout_id();
  std::string hand_over();
  void take_over(const std::string& books);

  const DeviceLease& lease() const { return *lease_; }
  // Swaps the two plugin instances, and so the threads that the two objects belong to. The totals stay.
  void exchange(LanguageInstance& other);
  // Destroys the instance, and leaves `fault` in its place.
  void unload(const std::string& fault);

  // Of the passes that had windows, and of those among them that had pieces too.
  const CallTotals& round_totals() const { return round_totals_; }
  uint64_t mixed_passes() const { return mixed_passes_; }
  const CallTotals& proposal_totals() const { return proposal_totals_; }
  // Updates `counters`, if the plugin has any.
  void read_counters(std::map<std::string, double>& counters);
  // False if the plugin cannot trace.
  bool trace(tf_trace_sink sink, void* user);

 private:
  template <typename Function, typename... Args>
  void call(std::string_view name, Function function, Args... args);

  double count(CallTotals& totals, double started_at) const;

  InstanceSetup setup_;
  std::unique_ptr<DeviceLease> lease_;
  tf_instance* instance_ = nullptr;
  bool is_loaded_ = true;
  std::string fault_;
  CallTotals round_totals_;
  uint64_t mixed_passes_ = 0;
  CallTotals proposal_totals_;
};

}  // namespace tf::core
