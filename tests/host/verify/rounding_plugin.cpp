// Wraps the VAE plugin that TF_ROUNDING_WRAPS names, and rounds its F32 matrices to bf16 under every precision.
#include <dlfcn.h>

#include <cstdlib>
#include <cstring>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "abi/latent.h"
#include "abi/plugin.h"

namespace {

const tf_plugin* wrapped = nullptr;
tf_plugin plugin;
tf_latent latent;

// It lasts only through `create`, which is enough for a plugin that copies its weights.
struct Rounded {
  const tf_checkpoint* stored;
  std::map<std::string, std::pair<tf_tensor, std::vector<uint32_t>>> matrices;
};

thread_local Rounded rounded;

const tf_tensor* find_rounded(const tf_checkpoint* /*self*/, const char* name) {
  const tf_tensor* stored = rounded.stored->find_tensor(rounded.stored, name);
  if (stored == nullptr || stored->rank < 2 || std::string_view(stored->dtype) != "F32") return stored;
  auto& [tensor, words] = rounded.matrices[name];
  words.resize(stored->bytes / sizeof(uint32_t));
  std::memcpy(words.data(), stored->data, stored->bytes);
  for (uint32_t& word : words) word = (word + 0x7FFFU + (word >> 16 & 1)) & 0xFFFF0000U;
  tensor = *stored;
  tensor.data = words.data();
  return &tensor;
}

tf_status create(const tf_checkpoint* checkpoint, const tf_device* device, const tf_latent_config* config,
                 tf_instance** instance, tf_error* error) {
  rounded = {checkpoint, {}};
  tf_checkpoint lent = *checkpoint;
  lent.find_tensor = find_rounded;
  return static_cast<const tf_latent*>(wrapped->capability(TF_LATENT))->create(&lent, device, config, instance, error);
}

}  // namespace

const tf_plugin* tf_plugin_entry(const tf_host* host) {
  const char* path = std::getenv("TF_ROUNDING_WRAPS");
  void* library = path != nullptr ? dlopen(path, RTLD_NOW) : nullptr;
  if (library == nullptr) return nullptr;
  wrapped = reinterpret_cast<decltype(&tf_plugin_entry)>(dlsym(library, "tf_plugin_entry"))(host);
  latent = *static_cast<const tf_latent*>(wrapped->capability(TF_LATENT));
  latent.create = create;
  plugin = *wrapped;
  plugin.capability = [](const char* id) -> const void* {
    return std::string_view(id) == TF_LATENT ? &latent : nullptr;
  };
  return &plugin;
}
