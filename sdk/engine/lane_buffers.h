#pragma once

#include <cstdint>
#include <string>

#include "abi/handover.h"
#include "sdk/engine/device_buffer.h"

namespace tf::sdk {

// Changes whenever a target lays out its lanes' state, or LaneBooks its words, in another way.
inline constexpr const char* kLaneLayoutId = "tf-sdk-lanes/1";

// Memory for what lanes keep from one round to the next. At a swap the next build is lent the same while this one
// still runs, so loading must not touch it.
class LaneBuffers {
 public:
  explicit LaneBuffers(const tf_device& device) : device_(device) {}

  // They are told apart by the order of taking.
  DeviceBuffer take(uint64_t bytes) {
    return {device_, (TF_LANE_BUFFER + std::to_string(taken_++)).c_str(), kLaneLayoutId, bytes};
  }

 private:
  const tf_device& device_;
  uint32_t taken_ = 0;
};

}  // namespace tf::sdk
