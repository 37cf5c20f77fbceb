// Publishers put a model's drafters beside it, as KIND-MODEL-QUANT.gguf.
#pragma once

#include <filesystem>
#include <optional>
#include <span>

namespace tf::core {

// By its name.
bool is_gguf_drafter(const std::filesystem::path& part);

// A part of the best drafter among `files` for the model that `model` is a part of.
std::optional<std::filesystem::path> find_gguf_drafter(const std::filesystem::path& model,
                                                       std::span<const std::filesystem::path> files);

}  // namespace tf::core
