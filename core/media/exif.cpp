#include "core/media/exif.h"

#include "core/media/integers.h"

namespace tf::core {

Orientation read_exif_orientation(std::string_view exif) {
  constexpr uint32_t kOrientationTag = 0x112;
  constexpr uint32_t kShort = 3;
  constexpr uint32_t kLong = 4;
  constexpr uint64_t kEntryBytes = 12;  // tag, type, count, value

  while (exif.starts_with(kExifPrefix)) exif.remove_prefix(kExifPrefix.size());
  if (!exif.starts_with("MM") && !exif.starts_with("II")) return Orientation::kUpright;
  const ByteOrder order = exif.starts_with("MM") ? ByteOrder::kBig : ByteOrder::kLittle;

  const uint64_t directory = integer_at(exif, 4, 4, order);
  const uint32_t entries = integer_at(exif, directory, 2, order);
  for (uint32_t i = 0; i < entries; ++i) {
    const uint64_t entry = directory + 2 + i * kEntryBytes;
    if (integer_at(exif, entry, 2, order) != kOrientationTag) continue;
    const uint32_t type = integer_at(exif, entry + 2, 2, order);
    const uint32_t value = integer_at(exif, entry + 8, type == kLong ? 4 : 2, order);
    if ((type == kShort || type == kLong) && value >= 1 && value <= 8) return static_cast<Orientation>(value);
  }
  return Orientation::kUpright;
}

}  // namespace tf::core
