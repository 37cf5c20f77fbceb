#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace tf::core {

// Which files a --model path stands for.
struct CheckpointLocation {
  std::string name;              // "owner/model" in a Hugging Face cache, otherwise the folder's or file's own
  std::filesystem::path path;    // the folder, or the file if one was given
  std::filesystem::path folder;  // where the documents are
  // One of the two: an index that lists the shards, or the files themselves.
  std::filesystem::path index;
  std::vector<std::filesystem::path> files;
  bool is_gguf = false;  // then `files` are its parts, in order
};

// `given` is a folder, a Hugging Face cache's models--owner--name folder, or one file or GGUF part. Throws InputError.
CheckpointLocation locate_checkpoint(const std::filesystem::path& given);

}  // namespace tf::core
