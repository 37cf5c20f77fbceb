#include "sdk/engine/snapshots.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <vector>

#include "sdk/base/refusal.h"

namespace tf::sdk {
namespace {

enum class Direction : uint8_t { kToBlocks, kFromBlocks };

void transfer(Backend& backend, const Regions& regions, const tf_snapshot_bytes& blocks, Direction direction) {
  uint64_t offset = 0;
  for (const Regions::Region& region : regions.list()) {
    for (size_t done = 0; done < region.rows * region.bytes;) {
      const uint64_t within = offset % blocks.block_bytes;
      const size_t room = blocks.block_bytes - within;
      const size_t row = done / region.bytes;
      const size_t column = done % region.bytes;
      // The whole rows that the block has room for, or else a part of one.
      const size_t bytes = std::min(region.bytes - column, room);
      const size_t rows = bytes == region.bytes ? std::min(region.rows - row, room / bytes) : 1;
      std::byte* stored = static_cast<std::byte*>(blocks.blocks[offset / blocks.block_bytes]) + within;
      std::byte* live = region.data + row * region.stride + column;
      backend.copy(direction == Direction::kToBlocks ? Copy{stored, live, bytes, rows, bytes, region.stride}
                                                     : Copy{live, stored, bytes, rows, region.stride, bytes});
      done += rows * bytes;
      offset += rows * bytes;
    }
  }
  backend.wait("copying a snapshot");
}

}  // namespace

// Its 64 bytes keep the regions after it aligned.
struct Snapshots::Header {
  std::array<char, 48> format_id{};
  uint32_t position = 0;
  uint32_t replay_rows = 0;
  uint64_t bytes = 0;

  bool operator==(const Header&) const = default;
};

uint64_t Snapshots::measure(uint32_t position) const {
  std::vector<uint32_t> pages(position / kPageTokens + 1);
  std::iota(pages.begin(), pages.end(), 0);
  Header unread;
  return regions(unread, {0, position, pages}).bytes();
}

void Snapshots::check_room(uint32_t position, const tf_snapshot_bytes& bytes) const {
  const uint64_t size = measure(position);
  if (bytes.bytes != size) refuse_call("a snapshot at position {} has {} bytes, not {}", position, size, bytes.bytes);
  if (bytes.block_bytes == 0 || bytes.blocks == nullptr) refuse_call("the snapshot has no blocks");
  for (uint64_t block = 0; block <= (size - 1) / bytes.block_bytes; ++block) {
    if (bytes.blocks[block] == nullptr) refuse_call("block {} of the snapshot is null", block);
  }
}

std::optional<uint32_t> Snapshots::read_header(uint32_t position, const tf_snapshot_bytes& bytes) {
  Header found;
  transfer(model_.backend(), regions(found, {}), bytes, Direction::kFromBlocks);
  for (const uint32_t replay_rows : {0U, position % model_.program().prefill_chunk}) {
    if (found == header({0, position, {}, replay_rows}, bytes.bytes)) return replay_rows;
  }
  return std::nullopt;
}

void Snapshots::save(const Prefix& prefix, const tf_snapshot_bytes& to) {
  // Before its first chunk ends, a lane's recurrent state is still that of the stream before it.
  if (prefix.position == prefix.replay_rows) {
    for (const Rows& state : model_.program().recurrent_states)
      model_.backend().clear(state.row(prefix.lane), state.width * sizeof(float));
  }
  Header first = header(prefix, to.bytes);
  transfer(model_.backend(), regions(first, prefix), to, Direction::kToBlocks);
}

void Snapshots::restore(const Prefix& prefix, const tf_snapshot_bytes& from) {
  Header unread;
  model_.send_pages(prefix.lane, prefix.pages, 0);
  transfer(model_.backend(), regions(unread, prefix), from, Direction::kFromBlocks);
}

Snapshots::Header Snapshots::header(const Prefix& prefix, uint64_t bytes) const {
  Header made{{}, prefix.position, prefix.replay_rows, bytes};
  format_id_.copy(made.format_id.data(), made.format_id.size());
  return made;
}

Regions Snapshots::regions(Header& header, Prefix prefix) const {
  // A size follows from the position alone, so a state after a window holds these rows too.
  prefix.replay_rows = prefix.position % model_.program().prefill_chunk;
  Regions all;
  all.add(&header, 1);
  if (prefix.position == 0) return all;
  for (const auto& add_state : model_.program().state) {
    all.cut();
    add_state(prefix, all);
  }
  return all;
}

}  // namespace tf::sdk
