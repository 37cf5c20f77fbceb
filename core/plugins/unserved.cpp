#include "core/plugins/unserved.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>
#include <boost/json/value.hpp>

#include "abi/generate.h"
#include "abi/latent.h"
#include "abi/vision.h"
#include "core/util/ascii.h"
#include "core/util/error.h"
#include "core/util/log.h"

namespace tf::core {
namespace {

namespace json = boost::json;

constexpr std::string_view kDrafterWords[] = {"draftmodel", "dflash", "dspark", "eagle3"};

// Quoted, as config.json or a GGUF's metadata gives it; empty if neither does.
std::string architecture_of(const tf_checkpoint& checkpoint) {
  const char* text = checkpoint.document(&checkpoint, "config.json");
  boost::system::error_code error;
  const json::value config = json::parse(text != nullptr ? text : "{}", error);
  const auto name_at = [&](const char* pointer) {
    const json::value* name = config.find_pointer(pointer, error);
    return name != nullptr && name->is_string() ? json::serialize(*name) : std::string();
  };
  std::vector<std::string> names;
  for (const char* pointer : {"/general.architecture", "/model_type", "/architectures/0", "/_class_name"}) {
    if (std::string name = name_at(pointer); !name.empty()) names.push_back(std::move(name));
  }
  if (names.size() < 2) return names.empty() ? "" : names.front();
  return fmt::format("{} ({})", names[0], names[1]);
}

bool names_a_drafter(const std::string& architecture) {
  const std::string lower = lower_ascii(architecture);
  return std::ranges::any_of(kDrafterWords,
                             [&](std::string_view word) { return lower.find(word) != std::string::npos; });
}

}  // namespace

void refuse_if_unserved(const PluginList& plugins, const tf_checkpoint& checkpoint) {
  const auto refusal = [&](const std::string& rest, const char* code = "") {
    return InputError(fmt::format("no plugin serves {}{}", checkpoint.path, rest), code);
  };
  const std::string architecture = architecture_of(checkpoint);
  // Before the plugins are asked: a drafter gives the model type of the family that its layers come from.
  if (names_a_drafter(architecture)) {
    throw refusal(
        fmt::format(": it is a drafter, {}; give it to --drafter, beside the model that it was made for", architecture),
        kIsDrafter);
  }

  if (plugins.empty()) return;
  std::vector<std::string> names;
  std::vector<std::string> reasons;
  for (const auto& plugin : plugins) {
    const std::string& name = names.emplace_back(plugin->info().name);
    for (const char* capability : {TF_GENERATE, TF_VISION, TF_LATENT}) {
      if (plugin->capability(capability) == nullptr) continue;
      const std::optional<std::string> reason = plugin->refusal(checkpoint, capability);
      if (!reason) return;
      reasons.push_back(fmt::format("{}: {}", name, *reason));
    }
  }
  for (const std::string& reason : reasons) log_debug("plugin {}", reason);

  if (checkpoint.document(&checkpoint, "adapter_config.json") != nullptr) {
    throw refusal(": it is an adapter, such as a LoRA; merge it into its base model, and serve that");
  }
  if (architecture.empty()) throw refusal(fmt::format(", which names no architecture ({})", fmt::join(reasons, "; ")));
  throw refusal(
      fmt::format(": it is a model of architecture {}, and needs a plugin for that, which --plugin loads and "
                  "`tf-host new` starts; the loaded ones are {} (TF_LOG=debug shows why each declines)",
                  architecture, fmt::join(names, ", ")));
}

}  // namespace tf::core
