#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "abi/snapshot.h"
#include "sdk/engine/loaded_model.h"

namespace tf::sdk {

// Lays a lane's state out in the host's blocks: a header, then the regions that the program lists, back to back.
class Snapshots {
 public:
  // `model` outlives it.
  Snapshots(const LoadedModel& model, std::string format_id) : model_(model), format_id_(std::move(format_id)) {}

  const std::string& format_id() const { return format_id_; }
  uint64_t measure(uint32_t position) const;

  // Throws TF_BAD_ARGUMENT unless the blocks are just the size of a state at that position.
  void check_room(uint32_t position, const tf_snapshot_bytes& bytes) const;
  // Prefix::replay_rows, or nothing if their header is not that of such a state.
  std::optional<uint32_t> read_header(uint32_t position, const tf_snapshot_bytes& bytes);

  // The blocks have passed those checks.
  void save(const Prefix& prefix, const tf_snapshot_bytes& to);
  void restore(const Prefix& prefix, const tf_snapshot_bytes& from);

 private:
  struct Header;

  Header header(const Prefix& prefix, uint64_t bytes) const;
  Regions regions(Header& header, Prefix prefix) const;

  const LoadedModel& model_;
  std::string format_id_;
};

}  // namespace tf::sdk
