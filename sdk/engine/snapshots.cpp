#include "sdk/engine/snapshots.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <vector>

#include "sdk/engine/refusal.h"

namespace tf::sdk {
namespace {

// Changes whenever a target lists its regions, or lays out what is in them, in another way.
constexpr int kLayoutVersion = 1;

enum class Direction : uint8_t { kToBlocks, kFromBlocks };

std::vector<Copy> copies(const Regions& regions, const tf_snapshot_bytes& blocks, Direction direction) {
  std::vector<Copy> list;
  uint64_t offset = 0;
  for (const Regions::Region& region : regions.list()) {
    for (size_t done = 0; done < region.bytes;) {
      const uint64_t within = offset % blocks.block_bytes;
      const size_t bytes = std::min<uint64_t>(region.bytes - done, blocks.block_bytes - within);
      std::byte* stored = static_cast<std::byte*>(blocks.blocks[offset / blocks.block_bytes]) + within;
      std::byte* live = region.data + done;
      list.push_back(direction == Direction::kToBlocks ? Copy{stored, live, bytes} : Copy{live, stored, bytes});
      done += bytes;
      offset += bytes;
    }
  }
  return list;
}

const char* drafter_suffix(const Model& model) {
  if (std::holds_alternative<Mtp>(model.drafter)) return "+mtp";
  return std::holds_alternative<LiLiCorr>(model.drafter) ? "+lilicorr" : "";
}

}  // namespace

// Its 64 bytes keep the regions after it aligned.
struct Snapshots::Header {
  std::array<char, 48> format_id{};
  uint64_t position = 0;
  uint64_t bytes = 0;

  bool operator==(const Header&) const = default;
};

Snapshots::Snapshots(const Model& model, const tf_target& target, Executor& executor)
    : executor_(executor),
      format_id_(fmt::format("tf-sdk/{}/{}{}", kLayoutVersion, target.name, drafter_suffix(model))) {}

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

bool Snapshots::holds_state(uint32_t position, const tf_snapshot_bytes& bytes) {
  Header found;
  executor_.copy(copies(regions(found, {}), bytes, Direction::kFromBlocks));
  return found == header(position, bytes.bytes);
}

void Snapshots::save(const Prefix& prefix, const tf_snapshot_bytes& to) {
  Header first = header(prefix.position, to.bytes);
  executor_.copy(copies(regions(first, prefix), to, Direction::kToBlocks));
}

void Snapshots::restore(const Prefix& prefix, const tf_snapshot_bytes& from) {
  Header unread;
  executor_.adopt(prefix);
  executor_.copy(copies(regions(unread, prefix), from, Direction::kFromBlocks));
}

Snapshots::Header Snapshots::header(uint32_t position, uint64_t bytes) const {
  Header made{{}, position, bytes};
  format_id_.copy(made.format_id.data(), made.format_id.size());
  return made;
}

Regions Snapshots::regions(Header& header, const Prefix& prefix) const {
  Regions all;
  all.add(&header, 1);
  if (prefix.position > 0) executor_.list_state(prefix, all);
  return all;
}

}  // namespace tf::sdk
