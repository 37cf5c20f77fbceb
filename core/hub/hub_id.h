#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace tf::core {

// "owner/name", then "@REVISION" and ":QUANT" in either order if they are wanted.
struct HubId {
  std::string repository;  // "owner/name"
  std::string revision;    // a branch, a tag or a commit; may be empty
  std::string quant;       // picks one of a repository's GGUF models; may be empty

  std::string revision_or_main() const { return revision.empty() ? "main" : revision; }
  std::string text() const {
    return repository + (revision.empty() ? "" : "@" + revision) + (quant.empty() ? "" : ":" + quant);
  }
};

std::optional<HubId> parse_hub_id(std::string_view text);

// True if it is more likely a mistyped path: "models/dmeo", "out/tiny.gguf".
bool looks_like_path(const HubId& id);

// One part of a path, in letters, digits, '-', '_' and '.', with no dot at either end.
bool is_plain_name(std::string_view text);

}  // namespace tf::core
