// A drafter, lowered to CPU ops. It stores what it follows by position, so rows taken back are simply written over.
#pragma once

#include <memory>
#include <span>

#include "sdk/engine/device_buffer.h"
#include "sdk/targets/cpu/mixer.h"

namespace tf::sdk::cpu {

class Drafter {
 public:
  virtual ~Drafter() = default;
  // Sees the residual stream of a piece or round after each block, and then after all.
  virtual void tap(size_t /*block*/, Rows /*residual*/) {}
  virtual void follow(const Pass& pass, std::span<const int32_t> tokens, Rows residual) = 0;
  virtual void propose(const Pass& proposals) = 0;
  virtual void list_state(const Prefix& prefix, Regions& regions) const = 0;
};

struct DrafterBytes {
  uint64_t scratch = 0;
  uint64_t workspace = 0;  // held by the drafter itself
  uint64_t lane = 0;
  uint64_t token = 0;
};

DrafterBytes measure(const Mtp& mtp, const Model& model);
DrafterBytes measure(const LiLiCorr& drafter, const Model& model);
inline DrafterBytes measure(std::monostate /*no_drafter*/, const Model& /*model*/) { return {}; }

std::unique_ptr<Drafter> lower(const Mtp& mtp, const Setting& setting);
std::unique_ptr<Drafter> lower(const LiLiCorr& drafter, const Setting& setting);
inline std::unique_ptr<Drafter> lower(std::monostate /*no_drafter*/, const Setting& /*setting*/) { return nullptr; }

// A window's worth of each lane's latest rows, so that the last one kept is there however many are taken back.
class Trail {
 public:
  Trail(const Setting& setting, size_t width);
  static uint64_t lane_bytes(size_t width) { return kMaxWindowRows * width * sizeof(float); }

  std::span<float> at(uint32_t lane, uint32_t position) const;
  void remember(std::span<const Run> runs, Rows rows) const;
  void list_state(const Prefix& prefix, Regions& regions) const;

 private:
  size_t width_;
  DeviceBuffer memory_;
};

}  // namespace tf::sdk::cpu
