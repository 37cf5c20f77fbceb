#include "core/models/latent/rows_file.h"

#include <fmt/core.h>

#include <algorithm>
#include <boost/json/serialize.hpp>
#include <boost/json/value.hpp>
#include <charconv>
#include <string_view>

#include "core/checkpoint/safetensors.h"

namespace tf::core {
namespace {

namespace json = boost::json;

constexpr char kVersionKey[] = "tf_latent_version";
constexpr std::string_view kVersion = "1";

FloatTensor read_tensor(const SafetensorsFile& file, const std::filesystem::path& path, std::string_view name) {
  const auto found = std::ranges::find(file.tensors(), name, &StoredTensor::name);
  if (found == file.tensors().end()) throw InputError(fmt::format("{} has no tensor named {}", path.string(), name));
  if (found->dtype != "F32") {
    throw InputError(fmt::format("{}: tensor {} is {}, but must be F32", path.string(), name, found->dtype));
  }
  FloatTensor tensor{found->shape, floats_of(found->data)};
  if (file.file().has_changed()) throw InputError(fmt::format("{} changed while it was being read", path.string()));
  return tensor;
}

}  // namespace

std::string rows_file(const Encoded& encoded, const LatentSummary& plan) {
  const Latent& latent = encoded.latent;
  json::object header;
  header["__metadata__"] = json::object{{kVersionKey, kVersion},
                                        {"width", std::to_string(latent.size.width)},
                                        {"height", std::to_string(latent.size.height)},
                                        {"recipe", latent.recipe},
                                        {"leading_rows", std::to_string(encoded.leading_rows)},
                                        {"family", plan.family},
                                        {"precision", plan.precision}};
  std::string data;
  const auto add = [&](const std::string& name, const FloatTensor& tensor) {
    const size_t begin = data.size();
    data += bytes_of(tensor.values);
    header[name] = json::object{{"dtype", "F32"},
                                {"shape", json::array(tensor.shape.begin(), tensor.shape.end())},
                                {"data_offsets", json::array{begin, data.size()}}};
  };
  add("rows", latent.rows);
  for (const auto& [name, stage] : encoded.stages) add("stage." + name, stage);

  std::string text = json::serialize(header);
  text.resize((text.size() + 7) / 8 * 8, ' ');
  const uint64_t length = text.size();
  return std::string(reinterpret_cast<const char*>(&length), sizeof(length)) + text + data;
}

Latent read_rows_file(const std::filesystem::path& path) {
  const SafetensorsFile file(path);
  const auto version = file.metadata(kVersionKey);
  if (version && version != kVersion) {
    throw InputError(fmt::format("{} is in version {} of the rows format, and this tf-host reads version {}",
                                 path.string(), *version, kVersion));
  }
  Latent latent{{}, {}, read_tensor(file, path, "rows")};
  if (!version) return latent;
  const auto side = [&](const char* key) {
    const std::string text = file.metadata(key).value_or("");
    uint32_t value = 0;
    if (std::from_chars(text.data(), text.data() + text.size(), value).ptr == text.data() + text.size() && value != 0) {
      return value;
    }
    throw InputError(fmt::format("{} has no valid {} in its metadata", path.string(), key));
  };
  latent.size = {side("width"), side("height")};
  latent.recipe = file.metadata("recipe").value_or("");
  return latent;
}

FloatTensor read_noise_file(const std::filesystem::path& path) {
  return read_tensor(SafetensorsFile(path), path, "noise");
}

}  // namespace tf::core
