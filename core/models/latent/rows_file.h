// Latents and noise as safetensors files. Reading throws InputError naming the file and the cause.
#pragma once

#include <filesystem>
#include <string>

#include "core/models/latent/jobs.h"
#include "core/models/plan/summary.h"

namespace tf::core {

// The file's bytes: `rows`, any stages, and in the metadata a version and what decoding needs.
std::string rows_file(const Encoded& encoded, const LatentSummary& plan);

// The size is 0x0 for a file that some other program wrote.
Latent read_rows_file(const std::filesystem::path& path);
FloatTensor read_noise_file(const std::filesystem::path& path);

}  // namespace tf::core
