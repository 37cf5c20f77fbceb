#include "core/checkpoint/safetensors.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <boost/json/value.hpp>
#include <optional>
#include <utility>

#include "core/checkpoint/document.h"
#include "core/util/error.h"

namespace tf::core {
namespace {

namespace json = boost::json;

constexpr uint64_t kLengthBytes = 8;
constexpr uint64_t kMaxHeaderBytes = 100'000'000;  // the format's own limit

// 0 for a dtype newer than this list: its size goes unchecked, and a plugin that needs the tensor judges it.
uint64_t dtype_bits(std::string_view dtype) {
  static constexpr std::pair<std::string_view, uint64_t> kBits[] = {
      {"BF16", 16}, {"U8", 8},   {"F32", 32},    {"F8_E4M3", 8}, {"F16", 16},    {"F64", 64},   {"BOOL", 8},
      {"I8", 8},    {"I16", 16}, {"U16", 16},    {"I32", 32},    {"U32", 32},    {"I64", 64},   {"U64", 64},
      {"C64", 64},  {"F4", 4},   {"F6_E2M3", 6}, {"F6_E3M2", 6}, {"F8_E5M2", 8}, {"F8_E8M0", 8}};
  for (const auto& [name, bits] : kBits) {
    if (name == dtype) return bits;
  }
  return 0;
}

std::optional<std::vector<uint64_t>> whole_numbers(const json::value* value) {
  if (value == nullptr || !value->is_array()) return std::nullopt;
  std::vector<uint64_t> numbers;
  for (const json::value& item : value->get_array()) {
    if (item.is_uint64()) {
      numbers.push_back(item.get_uint64());
    } else if (item.is_int64() && item.get_int64() >= 0) {
      numbers.push_back(static_cast<uint64_t>(item.get_int64()));
    } else {
      return std::nullopt;
    }
  }
  return numbers;
}

std::string_view header_text(std::string_view bytes, const std::string& file) {
  if (bytes.size() < kLengthBytes)
    throw InputError(fmt::format("{} is truncated: it has {} bytes", file, bytes.size()), kHeaderIsCut);
  uint64_t length = 0;
  for (uint64_t i = 0; i < kLengthBytes; ++i) length |= uint64_t{static_cast<uint8_t>(bytes[i])} << (8 * i);
  if (length == 0 || length > kMaxHeaderBytes) {
    throw InputError(fmt::format("{} is not a safetensors file: its header would have {} bytes", file, length));
  }
  if (length > bytes.size() - kLengthBytes) {
    throw InputError(fmt::format("{} is truncated: it has {} bytes, and its header alone needs {}", file, bytes.size(),
                                 kLengthBytes + length),
                     kHeaderIsCut);
  }
  return bytes.substr(kLengthBytes, length);
}

std::map<std::string, std::string> texts_of(const json::value& value) {
  std::map<std::string, std::string> texts;
  if (!value.is_object()) return texts;
  for (const json::key_value_pair& item : value.get_object()) {
    if (item.value().is_string()) texts[item.key_c_str()] = item.value().get_string().c_str();
  }
  return texts;
}

struct HeaderEntry {
  StoredTensor tensor;
  uint64_t begin = 0;
  uint64_t end = 0;
};

HeaderEntry read_entry(const json::key_value_pair& item, const std::string& file) {
  HeaderEntry entry;
  StoredTensor& tensor = entry.tensor;
  tensor.name.assign(item.key().data(), item.key().size());
  const auto fault = [&](std::string_view what) {
    return InputError(fmt::format("{}: tensor {} {}", file, tensor.name, what));
  };

  const json::object* fields = item.value().if_object();
  const json::value* dtype = fields == nullptr ? nullptr : fields->if_contains("dtype");
  if (dtype == nullptr || !dtype->is_string()) throw fault("has no dtype");
  tensor.dtype = dtype->get_string().c_str();
  auto shape = whole_numbers(fields->if_contains("shape"));
  if (!shape) throw fault("has no valid shape");
  tensor.shape = std::move(*shape);
  const auto offsets = whole_numbers(fields->if_contains("data_offsets"));
  if (!offsets || offsets->size() != 2 || offsets->front() > offsets->back()) throw fault("has no valid data_offsets");
  entry.begin = offsets->front();
  entry.end = offsets->back();

  const uint64_t element_bits = dtype_bits(tensor.dtype);
  uint64_t bits = std::max<uint64_t>(element_bits, 1);
  for (const uint64_t extent : tensor.shape) {
    if (__builtin_mul_overflow(bits, extent, &bits)) {
      throw fault(fmt::format("has a shape that overflows: [{}]", fmt::join(tensor.shape, ", ")));
    }
  }
  if (element_bits != 0 && (bits % 8 != 0 || bits / 8 != entry.end - entry.begin)) {
    throw fault(fmt::format("is {} [{}], which takes {} bytes, but its data_offsets span {}", tensor.dtype,
                            fmt::join(tensor.shape, ", "), bits / 8, entry.end - entry.begin));
  }
  return entry;
}

}  // namespace

SafetensorsFile::SafetensorsFile(const std::filesystem::path& path) : file_(path) {
  const std::string file = path.string();
  refuse_lfs_pointer(file_.bytes(), path);
  const std::string_view header = header_text(file_.bytes(), file);
  const std::string_view data = file_.bytes().substr(kLengthBytes + header.size());

  const json::object entries = parse_json_object(header, "the header of " + file);
  tensors_.reserve(entries.size());
  for (const json::key_value_pair& item : entries) {
    if (item.key() == "__metadata__") {
      metadata_ = texts_of(item.value());
      continue;
    }
    HeaderEntry entry = read_entry(item, file);
    if (entry.end > data.size()) {
      throw InputError(fmt::format("{} is truncated: it has {} bytes of data, but tensor {} ends at byte {}", file,
                                   data.size(), entry.tensor.name, entry.end));
    }
    entry.tensor.data = data.substr(entry.begin, entry.end - entry.begin);
    tensors_.push_back(std::move(entry.tensor));
  }
}

std::optional<std::string> SafetensorsFile::metadata(const std::string& key) const {
  const auto found = metadata_.find(key);
  return found == metadata_.end() ? std::nullopt : std::optional(found->second);
}

}  // namespace tf::core
