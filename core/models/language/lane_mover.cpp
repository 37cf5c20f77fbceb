#include "core/models/language/lane_mover.h"

#include <utility>

#include "core/device/budget.h"
#include "core/util/log.h"

namespace tf::core {
namespace {

tf_snapshot_bytes one_block(void* const& data, uint64_t bytes) {
  return {TF_SNAPSHOT_BYTES_SIZE, 0, bytes, bytes, &data};
}

}  // namespace

LaneTraits::LaneTraits(LanguageInstance& instance)
    : page_tokens(instance.plan().page_tokens),
      pool_tokens(instance.config().pool_tokens),
      layout_id(instance.layout_id()),
      lane_buffers(instance.lease().lane_buffers()) {
  if (const std::optional<tf_snapshot_info> info = instance.describe_snapshots()) {
    format_id = info->format_id;
    lookahead = info->snap_lookahead;
    saves_windows = info->saves_windows != 0;
  }
}

bool LaneTraits::counts_pages_as(const LaneTraits& other) const {
  return page_tokens == other.page_tokens && pool_tokens == other.pool_tokens;
}

bool LaneTraits::shares_lanes_with(const LaneTraits& other) const {
  return counts_pages_as(other) && layout_id && layout_id == other.layout_id && lane_buffers == other.lane_buffers;
}

bool LaneTraits::reads_snapshots_of(const LaneTraits& other) const {
  return counts_pages_as(other) && format_id && format_id == other.format_id && lookahead == other.lookahead;
}

void LaneMover::save(Batcher& batcher, LanguageInstance& from, const LaneTraits& traits) {
  saved_.clear();
  if (!traits.format_id) return;
  if (traits.saves_windows) batcher.step_plainly();
  uint64_t room = host_budget(available_host_bytes());
  for (const auto& stream : batcher.running()) {
    const bool had_windows = stream->is_scoring() || stream->fed >= stream->finish.prompt_tokens;
    if (stream->fed == 0 || (had_windows && !(traits.saves_windows && stream->last_kept == 1))) continue;
    try {
      const uint64_t bytes = from.measure(stream->fed);
      if (bytes == 0 || bytes > room) continue;
      Saved state{std::make_unique_for_overwrite<std::byte[]>(bytes), bytes, stream->fed};
      from.save(stream->lane, one_block(state.data.get(), bytes));
      saved_[stream->lane] = std::move(state);
      room -= bytes;
    } catch (const std::exception& error) {  // the plugin's, or the allocator's
      log_warning("a lane could not be saved, and will be replayed: {}", error.what());
    }
  }
}

SwapWay LaneMover::reopen(Batcher& batcher, LanguageInstance& to) const {
  SwapWay way = SwapWay::kSnapshot;
  for (const auto& stream : batcher.running()) {
    to.open_lane(stream->lane);
    if (stream->fed == 0 || (saved_.contains(stream->lane) && saved_.at(stream->lane)(to, stream->lane) > 0)) continue;
    stream->rewind();
    way = SwapWay::kReplay;
  }
  return way;
}

std::vector<std::unique_ptr<Stream>> LaneMover::take_begun(Batcher& batcher) {
  for (const auto& stream : batcher.running()) {
    if (stream->has_begun() && saved_.contains(stream->lane)) stream->restore = saved_.at(stream->lane);
  }
  saved_.clear();
  return batcher.take_begun();
}

uint32_t LaneMover::Saved::operator()(LanguageInstance& to, uint32_t lane) const {
  try {
    to.restore(lane, position, one_block(data.get(), bytes));
    return position;
  } catch (const PluginError& error) {
    if (error.status() == TF_DEVICE_FAULT) throw;
    log_warning("a lane could not be restored, and will be replayed: {}", error.what());
  }
  to.close_lane(lane);
  to.open_lane(lane);
  return 0;
}

}  // namespace tf::core
