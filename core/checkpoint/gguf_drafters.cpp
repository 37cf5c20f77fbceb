#include "core/checkpoint/gguf_drafters.h"

#include <algorithm>
#include <cctype>
#include <string>
#include <tuple>

#include "core/checkpoint/gguf_parts.h"
#include "core/util/ascii.h"

namespace tf::core {
namespace {

namespace fs = std::filesystem;

// The kinds that are tried, best first, and then those that only must not be taken for a model.
constexpr std::string_view kKinds[] = {"lilicorr-", "mtp-", "dflash-", "dspark-", "eagle3-"};
constexpr ptrdiff_t kTriedKinds = 2;

bool starts_with_quant(std::string_view text) {
  constexpr std::string_view kStarts[] = {"q", "iq", "tq", "f", "bf", "mxfp", "nvfp"};
  if (text.starts_with("ud-")) text.remove_prefix(3);
  return std::ranges::any_of(kStarts, [&](std::string_view start) {
    return text.size() > start.size() && text.starts_with(start) &&
           std::isdigit(static_cast<unsigned char>(text[start.size()])) != 0;
  });
}

struct Name {
  explicit Name(const fs::path& part) : model(lower_ascii(gguf_model_name(part))) {
    kind = std::ranges::find_if(kKinds, [&](std::string_view start) { return model.starts_with(start); }) - kKinds;
    if (is_drafter()) model.erase(0, kKinds[kind].size());
    for (size_t at = model.find_first_of("-."); at != std::string::npos; at = model.find_first_of("-.", at + 1)) {
      if (!starts_with_quant(std::string_view(model).substr(at + 1))) continue;
      quant = model.substr(at + 1);
      model.resize(at);
      break;
    }
  }

  bool is_drafter() const { return kind < std::ssize(kKinds); }

  std::string model;
  std::string quant;
  ptrdiff_t kind = 0;
};

}  // namespace

bool is_gguf_drafter(const fs::path& part) { return Name(part).is_drafter(); }

std::optional<fs::path> find_gguf_drafter(const fs::path& model, std::span<const fs::path> files) {
  const Name wanted(model);
  if (wanted.is_drafter()) return std::nullopt;
  const auto is_weights = [](const fs::path& file) { return file.extension() == ".gguf" && is_gguf_model(file); };
  // Among other models' files, only the name tells whose a drafter is.
  const bool is_alone = std::ranges::none_of(files, [&](const fs::path& file) {
    return is_weights(file) && !is_gguf_drafter(file) && Name(file).model != wanted.model;
  });
  const auto rank = [&](const fs::path& file) {
    const Name name(file);
    return std::tuple(name.model != wanted.model, name.kind, name.quant != wanted.quant, name.quant != "q8_0",
                      !name.quant.starts_with('q'), file);
  };
  std::optional<fs::path> best;
  for (const fs::path& file : files) {
    if (!is_weights(file)) continue;
    const Name name(file);
    if (name.kind >= kTriedKinds || (!is_alone && name.model != wanted.model)) continue;
    if (!best || rank(file) < rank(*best)) best = file;
  }
  return best;
}

}  // namespace tf::core
