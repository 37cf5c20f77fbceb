#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

namespace tf::core {

// The files of a repository that are needed to run it.
struct FileSelection {
  std::string model;               // the folder or GGUF file to open; empty for the top folder
  std::vector<std::string> files;  // documents first
  std::string index;               // one of `files`, if the weights are the shards that it lists
};

// Throws InputError if there is no model among `names`, or no single one. Where GGUFs of models and of drafters lie
// side by side, `as_drafter` says which are meant, unless `quant` is one's whole name.
FileSelection select_files(const std::set<std::string>& names, const std::string& quant, bool as_drafter);

// The drafter that lies beside a GGUF model.
std::optional<FileSelection> select_drafter(const std::set<std::string>& names, const FileSelection& model);

// The names, in the repository, of the shards in the text of `index`.
std::vector<std::string> shards_in(const std::string& index, const std::string& text);

}  // namespace tf::core
