#pragma once

#include <cstdint>
#include <string_view>

#include "core/media/exif.h"
#include "core/media/picture.h"

namespace tf::core {

struct ClipFacts {
  PictureSize size;         // as stored
  double pixel_aspect = 1;  // a stored pixel's width over its height
  Orientation orientation = Orientation::kUpright;
  uint32_t frame_count = 0;  // as counted, not as the header claims
  double frame_rate = 0;     // 0 when it is not known
};

// For ffprobe's -show_entries. Packets are quick to count; frames have to be decoded.
inline constexpr std::string_view kStreamEntries =
    "stream=width,height,sample_aspect_ratio,avg_frame_rate:stream_side_data=displaymatrix";
inline constexpr std::string_view kPacketEntries = "packet=pts_time,flags";
inline constexpr std::string_view kFrameEntries = "frame=best_effort_timestamp_time";

// From what ffprobe prints of one stream, as lines of KEY=VALUE.
ClipFacts read_probe_report(std::string_view report);

}  // namespace tf::core
