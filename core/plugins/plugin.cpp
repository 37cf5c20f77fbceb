#include "core/plugins/plugin.h"

#include <dlfcn.h>

#include <algorithm>
#include <boost/dll/shared_library.hpp>
#include <utility>

#include "core/plugins/build.h"
#include "core/plugins/retired_addresses.h"
#include "core/util/abi_error.h"
#include "core/util/error.h"
#include "core/util/log.h"

namespace tf::core {
namespace {

constexpr const char* kEntry = "tf_plugin_entry";

// The private copy's name would mean nothing to the user.
std::string load_failure(const std::filesystem::path& copy) {
  const char* text = dlerror();
  std::string reason = text == nullptr ? "no reason given" : text;
  const std::string prefix = copy.string() + ": ";
  if (reason.starts_with(prefix)) reason.erase(0, prefix.size());
  return "it cannot be loaded: " + reason;
}

void check_table(const tf_plugin* table) {
  if (table == nullptr) throw InputError(fmt::format("its {} returned nothing", kEntry));
  if (table->abi_version != TF_ABI_VERSION) {
    throw InputError(fmt::format("it has ABI version {}, and this host has {}", table->abi_version, TF_ABI_VERSION));
  }
  if (!TF_HAS(table, tf_plugin, serves)) {
    throw InputError(fmt::format("its table is too short: {} bytes, of at least {}", table->size,
                                 TF_SIZE_THROUGH(tf_plugin, serves)));
  }
  if (table->capabilities == nullptr || table->capability == nullptr || table->serves == nullptr) {
    throw InputError("its table lacks one of capabilities, capability and serves");
  }
}

void log_for_plugin(const tf_host* host, uint32_t level, const char* message) {
  static_assert(static_cast<int>(LogLevel::kDebug) == TF_LOG_DEBUG &&
                static_cast<int>(LogLevel::kError) == TF_LOG_ERROR);
  if (message == nullptr) return;
  log_line(static_cast<LogLevel>(std::min<uint32_t>(level, TF_LOG_ERROR)),
           fmt::format("{}: {}", static_cast<const PluginInfo*>(host->host)->name, message));
}

}  // namespace

struct Plugin::Library : boost::dll::shared_library {
  Library() = default;
  Library(const Library&) = delete;
  Library& operator=(const Library&) = delete;
  ~Library() {
    unload_and_retire_addresses([this] { unload(); });
  }
};

Plugin::Plugin(const std::filesystem::path& file) : Plugin(Build(file)) {}

Plugin::Plugin(const Build& build) : Plugin(build.info(), build.copy()->path()) {}

Plugin::Plugin(PluginInfo info, const std::filesystem::path& copy)
    : info_(std::move(info)), copy_folder_(copy.parent_path()), library_(std::make_unique<Library>()) {
  const WatchedCall watch(callee(), "loading");
  boost::dll::fs::error_code error;
  library_->load(copy, error, boost::dll::load_mode::rtld_now | boost::dll::load_mode::rtld_local);
  if (error) throw InputError(load_failure(copy));
  if (!library_->has(kEntry)) throw InputError(fmt::format("it is no plugin: it does not export {}", kEntry));

  host_ = {TF_HOST_SIZE, TF_ABI_VERSION, &info_, log_for_plugin,
           [](const tf_host*, const char*) -> const void* { return nullptr; }};
  table_ = library_->get<const tf_plugin*(const tf_host*)>(kEntry)(&host_);
  check_table(table_);
  if (table_->description != nullptr) info_.description = table_->description;
  for (const char* const* id = table_->capabilities; *id != nullptr; ++id) info_.capabilities.emplace_back(*id);
}

Plugin::~Plugin() {
  const WatchedCall watch(callee(), "unloading");
  if (TF_HAS(table_, tf_plugin, deinit) && table_->deinit != nullptr) table_->deinit();
  library_.reset();
}

const void* Plugin::capability(const char* id) const {
  const WatchedCall watch(callee(), "planning");
  return table_->capability(id);
}

std::optional<std::string> Plugin::refusal(const tf_checkpoint& checkpoint, const char* id) const {
  if (capability(id) == nullptr) return fmt::format("it does not offer {}", id);
  const WatchedCall watch(callee(), "planning");
  AbiError error;
  if (table_->serves(&checkpoint, id, error.get()) == TF_OK) return std::nullopt;
  return error.text();
}

}  // namespace tf::core
