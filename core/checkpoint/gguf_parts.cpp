#include "core/checkpoint/gguf_parts.h"

#include <fmt/core.h>

#include <algorithm>
#include <optional>
#include <string_view>

#include "core/checkpoint/gguf_file.h"
#include "core/util/error.h"
#include "core/util/files.h"

namespace tf::core {
namespace {

namespace fs = std::filesystem;

struct PartName {
  std::string model;
  int count;
};

std::optional<PartName> parse_part_name(const fs::path& part) {
  constexpr std::string_view kEnding = "-#####-of-#####.gguf";
  const std::string name = part.filename().string();
  if (name.size() < kEnding.size()) return std::nullopt;
  const size_t start = name.size() - kEnding.size();
  for (size_t i = 0; i < kEnding.size(); ++i) {
    const char c = name[start + i];
    if (kEnding[i] == '#' ? c < '0' || c > '9' : c != kEnding[i]) return std::nullopt;
  }
  const int number = std::stoi(name.substr(start + 1));
  const int count = std::stoi(name.substr(start + kEnding.find("of-") + 3));
  if (number < 1 || number > count) return std::nullopt;
  return PartName{name.substr(0, start), count};
}

void check_part(const GgufFile& file, size_t index, size_t count) {
  const uint64_t own_index = file.whole_number("split.no").value_or(0);
  // Merging parts leaves a count of 0.
  const uint64_t own_count = std::max<uint64_t>(file.whole_number("split.count").value_or(1), 1);
  if (own_index == index && own_count == count) return;
  file.refuse(fmt::format("its metadata makes it part {} of {}, so its name must end in -{:05}-of-{:05}.gguf",
                          own_index + 1, own_count, own_index + 1, own_count));
}

}  // namespace

bool is_gguf_file(const fs::path& file) {
  return file.extension() == ".gguf" || MappedFile(file).bytes().starts_with("GGUF");
}

std::string gguf_model_name(const fs::path& part) {
  const std::optional<PartName> name = parse_part_name(part);
  return name ? name->model : part.stem().string();
}

bool is_gguf_model(const fs::path& part) {
  const std::string name = gguf_model_name(part);
  return name.find("mmproj") == std::string::npos && !name.starts_with("imatrix") && !name.ends_with(".imatrix");
}

std::vector<fs::path> list_gguf_parts(const fs::path& part) {
  const std::optional<PartName> name = parse_part_name(part);
  if (!name) return {part};
  std::vector<fs::path> parts;
  for (int number = 1; number <= name->count; ++number) {
    parts.push_back(part.parent_path() / fmt::format("{}-{:05}-of-{:05}.gguf", name->model, number, name->count));
    if (!has_entry(parts.back())) {
      throw InputError(fmt::format("{} is missing: it is part {} of {}", parts.back().string(), number, name->count));
    }
  }
  return parts;
}

std::vector<std::shared_ptr<const GgufFile>> open_gguf_parts(const std::vector<fs::path>& parts) {
  std::vector<std::shared_ptr<const GgufFile>> files;
  size_t tensors = 0;
  for (const fs::path& part : parts) {
    files.push_back(std::make_shared<const GgufFile>(part));
    check_part(*files.back(), files.size() - 1, parts.size());
    tensors += files.back()->tensors().size();
  }
  const GgufFile& first = *files.front();
  if (const uint64_t declared = first.whole_number("split.tensors.count").value_or(tensors); declared != tensors) {
    first.refuse(fmt::format("split.tensors.count is {}, but the parts hold {} tensors", declared, tensors));
  }
  const std::optional<std::string_view> architecture = first.text("general.architecture");
  if (!architecture) first.refuse("general.architecture is missing");
  if (first.text("general.type") == "mmproj" || architecture == "clip") {
    first.refuse("this is a multimodal projector (mmproj), not a model; give the GGUF file that it belongs to");
  }
  return files;
}

}  // namespace tf::core
