#include "core/checkpoint/gguf_file.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <bit>
#include <boost/json/value.hpp>
#include <cmath>
#include <cstring>
#include <string>
#include <utility>

#include "core/checkpoint/document.h"
#include "core/checkpoint/ggml_types.h"
#include "core/text/utf8.h"
#include "core/util/error.h"

namespace tf::core {
namespace {

namespace json = boost::json;

constexpr uint64_t kDefaultAlignment = 32;
constexpr uint32_t kMaxRank = 4;
// Far above any published file's; they keep one wrong length from allocating gigabytes.
constexpr uint64_t kMaxHeaderBytes = uint64_t{1} << 28;
constexpr uint64_t kMaxItems = uint64_t{1} << 23;
constexpr int kMaxListDepth = 8;

// NOLINTNEXTLINE(performance-enum-size): as wide as the file stores it
enum class ValueType : uint32_t { kU8, kI8, kU16, kI16, kU32, kI32, kF32, kBool, kString, kList, kU64, kI64, kF64 };

// Reads a header's fields in order, and knows which part it is in, for messages.
class HeaderReader {
 public:
  HeaderReader(std::string_view bytes, std::string file) : bytes_(bytes), file_(std::move(file)) {}

  size_t position() const { return position_; }
  void enter(std::string part) { part_ = std::move(part); }
  [[noreturn]] void refuse(std::string_view cause) const {
    throw InputError(fmt::format("{}: {} {}", file_, part_, cause));
  }

  std::string_view take(uint64_t count) {
    if (count > bytes_.size() - position_) {
      throw InputError(fmt::format("{} is truncated: it has {} bytes, and ends inside {}", file_, bytes_.size(), part_),
                       kHeaderIsCut);
    }
    if (position_ + count > kMaxHeaderBytes) refuse(fmt::format("makes the header exceed {} bytes", kMaxHeaderBytes));
    position_ += count;
    return bytes_.substr(position_ - count, count);
  }

  template <typename T>
  T number() {
    static_assert(std::endian::native == std::endian::little);
    T value{};
    std::memcpy(&value, take(sizeof(T)).data(), sizeof(T));
    return value;
  }

  // A number of keys, tensors or list items.
  uint64_t count(std::string_view what) {
    const auto items = number<uint64_t>();
    if (items > items_left_) refuse(fmt::format("claims {} {}, which is too many", items, what));
    items_left_ -= items;
    return items;
  }

  std::string text() {
    std::string valid;
    if (!append_repaired_utf8(take(number<uint64_t>()), valid).empty()) valid += kReplacementCharacter;
    return valid;
  }

  json::value value(ValueType type, int depth = 0) {
    switch (type) {
      case ValueType::kU8:
        return int64_t{number<uint8_t>()};
      case ValueType::kI8:
        return int64_t{number<int8_t>()};
      case ValueType::kU16:
        return int64_t{number<uint16_t>()};
      case ValueType::kI16:
        return int64_t{number<int16_t>()};
      case ValueType::kU32:
        return int64_t{number<uint32_t>()};
      case ValueType::kI32:
        return int64_t{number<int32_t>()};
      case ValueType::kU64:
        return wide(number<uint64_t>());
      case ValueType::kI64:
        return number<int64_t>();
      case ValueType::kF32:
        return finite(number<float>());
      case ValueType::kF64:
        return finite(number<double>());
      case ValueType::kBool:
        return number<uint8_t>() != 0;
      case ValueType::kString:
        return json::string(text());
      case ValueType::kList:
        return list(depth + 1);
    }
    refuse(fmt::format("has the unknown value type {}", static_cast<uint32_t>(type)));
  }

 private:
  // Signed where it fits, as a JSON parser would have it.
  static json::value wide(uint64_t number) {
    return std::in_range<int64_t>(number) ? json::value(static_cast<int64_t>(number)) : json::value(number);
  }
  static json::value finite(double number) { return std::isfinite(number) ? json::value(number) : json::value(); }

  json::array list(int depth) {
    if (depth > kMaxListDepth) refuse(fmt::format("nests lists more than {} deep", kMaxListDepth));
    const auto type = number<ValueType>();
    json::array items;
    for (uint64_t left = count("items"); left > 0; --left) items.push_back(value(type, depth));
    return items;
  }

  std::string_view bytes_;
  std::string file_;
  std::string part_ = "the header";
  size_t position_ = 0;
  uint64_t items_left_ = kMaxItems;
};

void read_signature(HeaderReader& header, const std::string& file) {
  if (header.take(4) != "GGUF") throw InputError(file + " is not a GGUF file: it does not start with \"GGUF\"");
  const auto version = header.number<uint32_t>();
  if (version == 2 || version == 3) return;
  if (version != 0 && version % (1U << 24) == 0)
    throw InputError(file + " is a big-endian GGUF, which is not supported");
  throw InputError(fmt::format("{} is GGUF version {}; the supported versions are 2 and 3", file, version));
}

json::object read_metadata(HeaderReader& header, uint64_t count) {
  json::object metadata;
  for (uint64_t i = 0; i < count; ++i) {
    header.enter(fmt::format("metadata key {} of {}", i + 1, count));
    const std::string key = header.text();
    header.enter("the metadata key " + key);
    if (!metadata.emplace(key, header.value(header.number<ValueType>())).second) header.refuse("appears twice");
  }
  return metadata;
}

struct HeaderEntry {
  StoredTensor tensor;
  uint64_t offset = 0;  // from the start of the data
  uint64_t bytes = 0;
};

uint64_t stored_bytes(const HeaderReader& header, const GgmlType& type, const std::vector<uint64_t>& shape) {
  const uint64_t row = shape.empty() ? 1 : shape.back();
  if (row % type.block_values != 0) {
    header.refuse(
        fmt::format("has rows of {} values, but {} comes in blocks of {}", row, type.name, type.block_values));
  }
  uint64_t bytes = 0;
  bool overflows = __builtin_mul_overflow(row / type.block_values, type.block_bytes, &bytes);
  for (size_t axis = 0; axis + 1 < shape.size(); ++axis)
    overflows |= __builtin_mul_overflow(bytes, shape[axis], &bytes);
  if (overflows) header.refuse(fmt::format("has a shape that overflows: [{}]", fmt::join(shape, ", ")));
  return bytes;
}

HeaderEntry read_entry(HeaderReader& header, uint64_t alignment) {
  HeaderEntry entry;
  StoredTensor& tensor = entry.tensor;
  tensor.name = header.text();
  if (tensor.name.find('\0') != std::string::npos) header.refuse("has a null character in its name");
  header.enter("tensor " + tensor.name);
  const auto rank = header.number<uint32_t>();
  if (rank > kMaxRank) header.refuse(fmt::format("has {} dimensions, and GGUF allows {}", rank, kMaxRank));
  tensor.shape.resize(rank);
  std::generate(tensor.shape.rbegin(), tensor.shape.rend(), [&] { return header.number<uint64_t>(); });

  const auto id = header.number<uint32_t>();
  const GgmlType* type = std::ranges::find(kGgmlTypes, id, &GgmlType::id);
  if (type == std::end(kGgmlTypes)) {
    tensor.dtype = fmt::format("ggml type {}", id);
  } else {
    tensor.dtype = type->name;
    entry.bytes = stored_bytes(header, *type, tensor.shape);
  }
  entry.offset = header.number<uint64_t>();
  if (entry.offset % alignment != 0) {
    header.refuse(fmt::format("is at offset {}, which is not a multiple of the alignment {}", entry.offset, alignment));
  }
  return entry;
}

std::vector<StoredTensor> place(std::vector<HeaderEntry> entries, std::string_view data, const std::string& file) {
  std::ranges::stable_sort(entries, {}, [](const HeaderEntry& entry) { return std::pair(entry.offset, entry.bytes); });
  std::vector<StoredTensor> tensors;
  uint64_t end = 0;
  for (HeaderEntry& entry : entries) {
    if (entry.offset > data.size() || entry.bytes > data.size() - entry.offset) {
      throw InputError(fmt::format("{} is truncated: it has {} bytes of data, but tensor {} takes {} from offset {}",
                                   file, data.size(), entry.tensor.name, entry.bytes, entry.offset));
    }
    if (entry.offset < end) {
      throw InputError(fmt::format("{}: tensors {} and {} overlap", file, tensors.back().name, entry.tensor.name));
    }
    end = entry.offset + entry.bytes;
    entry.tensor.data = data.substr(entry.offset, entry.bytes);
    tensors.push_back(std::move(entry.tensor));
  }
  return tensors;
}

}  // namespace

GgufFile::GgufFile(const std::filesystem::path& path) : file_(path) {
  const std::string_view bytes = file_.bytes();
  refuse_lfs_pointer(bytes, path);
  HeaderReader header(bytes, path.string());
  read_signature(header, path.string());
  const uint64_t tensor_count = header.count("tensors");
  metadata_ = read_metadata(header, header.count("metadata keys"));

  const uint64_t alignment = whole_number("general.alignment").value_or(kDefaultAlignment);
  if (!std::has_single_bit(alignment)) refuse(fmt::format("general.alignment is {}, not a power of two", alignment));
  std::vector<HeaderEntry> entries;
  for (uint64_t i = 0; i < tensor_count; ++i) {
    header.enter(fmt::format("tensor {} of {}", i + 1, tensor_count));
    entries.push_back(read_entry(header, alignment));
  }
  const uint64_t start = (header.position() + alignment - 1) / alignment * alignment;
  tensors_ = place(std::move(entries), bytes.substr(std::min<uint64_t>(start, bytes.size())), path.string());
}

const json::value* GgufFile::find(std::string_view key, json::kind kind, std::string_view expected) const {
  const json::value* value = metadata_.if_contains(key);
  if (value != nullptr && value->kind() != kind) refuse(fmt::format("{} must be {}", key, expected));
  return value;
}

std::optional<uint64_t> GgufFile::whole_number(std::string_view key) const {
  const json::value* value = find(key, json::kind::int64, "a whole number");
  if (value == nullptr) return std::nullopt;
  if (value->get_int64() < 0) refuse(fmt::format("{} is {}, but cannot be negative", key, value->get_int64()));
  return value->get_int64();
}

std::optional<bool> GgufFile::flag(std::string_view key) const {
  const json::value* value = find(key, json::kind::bool_, "true or false");
  return value != nullptr ? std::optional(value->get_bool()) : std::nullopt;
}

std::optional<std::string_view> GgufFile::text(std::string_view key) const {
  const json::value* value = find(key, json::kind::string, "text");
  return value != nullptr ? std::optional<std::string_view>(value->get_string()) : std::nullopt;
}

const json::array* GgufFile::list(std::string_view key) const {
  const json::value* value = find(key, json::kind::array, "a list");
  return value != nullptr ? &value->get_array() : nullptr;
}

void GgufFile::refuse(std::string_view cause) const { throw InputError(fmt::format("{}: {}", path().string(), cause)); }

}  // namespace tf::core
