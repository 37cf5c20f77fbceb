// A large GGUF is split into files named MODEL-00001-of-0000N.gguf and so on. The first has the metadata.
#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

namespace tf::core {

class GgufFile;

// By its extension or, for a file without that, by its first bytes.
bool is_gguf_file(const std::filesystem::path& file);

// Any part's name, less its number and extension.
std::string gguf_model_name(const std::filesystem::path& part);

// By convention a vision projector has "mmproj" in its name, and an importance matrix "imatrix" at its start or as an
// extension.
bool is_gguf_model(const std::filesystem::path& part);

// All parts in order, given any one, or the only file. Throws InputError naming a part that is missing.
std::vector<std::filesystem::path> list_gguf_parts(const std::filesystem::path& part);

// Throws InputError unless the files are a model's, and their metadata agrees with their names.
std::vector<std::shared_ptr<const GgufFile>> open_gguf_parts(const std::vector<std::filesystem::path>& parts);

}  // namespace tf::core
