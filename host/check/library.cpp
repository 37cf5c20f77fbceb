#include <elf.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <link.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <string_view>
#include <vector>

#include "abi/draft.h"
#include "abi/handover.h"
#include "abi/inspect.h"
#include "abi/latent.h"
#include "abi/snapshot.h"
#include "abi/vision.h"
#include "core/plugins/plugin.h"
#include "core/util/error.h"
#include "core/util/files.h"
#include "host/check/conformance.h"

namespace tf::check {
namespace {

using core::InputError;

// A table is its size, then functions. Those up to `required_bytes` must be there.
struct KnownTable {
  const char* id;
  uint32_t required_bytes;
};

constexpr std::array<KnownTable, 8> kKnownTables = {{
    {TF_GENERATE, TF_SIZE_THROUGH(tf_generate, keep)},
    {TF_DRAFT, TF_SIZE_THROUGH(tf_draft, propose)},
    {TF_SNAPSHOT, TF_SIZE_THROUGH(tf_snapshot, restore)},
    {TF_HANDOVER, TF_SIZE_THROUGH(tf_handover, take_over)},
    {TF_VISION, TF_SIZE_THROUGH(tf_vision, step)},
    {TF_LATENT, TF_SIZE_THROUGH(tf_latent, step)},
    {TF_KERNELS, TF_SIZE_THROUGH(tf_kernels, record_at)},
    {TF_INSPECT, TF_SIZE_THROUGH(tf_inspect, size)},
}};

template <typename Struct>
Struct read_at(std::string_view bytes, uint64_t offset) {
  if (offset > bytes.size() || sizeof(Struct) > bytes.size() - offset) throw InputError("the library is truncated");
  Struct value;
  std::memcpy(&value, bytes.data() + offset, sizeof(value));
  return value;
}

std::vector<std::string> exported_names(std::string_view bytes) {
  if (!bytes.starts_with(ELFMAG)) throw InputError("it is not a shared library");
  const auto header = read_at<Elf64_Ehdr>(bytes, 0);
  const auto section = [&](size_t index) {
    return read_at<Elf64_Shdr>(bytes, header.e_shoff + index * sizeof(Elf64_Shdr));
  };
  if (header.e_shnum == 0) throw NotApplicable("the library has no section headers to find its symbols by");
  std::vector<std::string> names;
  for (size_t index = 0; index < header.e_shnum; ++index) {
    const Elf64_Shdr symbols = section(index);
    for (uint64_t at = 0; symbols.sh_type == SHT_DYNSYM && at < symbols.sh_size; at += sizeof(Elf64_Sym)) {
      const auto symbol = read_at<Elf64_Sym>(bytes, symbols.sh_offset + at);
      if (symbol.st_shndx == SHN_UNDEF || ELF64_ST_BIND(symbol.st_info) == STB_LOCAL) continue;
      const std::string_view rest = bytes.substr(section(symbols.sh_link).sh_offset + symbol.st_name);
      names.emplace_back(rest.substr(0, rest.find('\0')));
    }
  }
  return names;
}

std::string check_exports(const std::string& file) {
  std::vector<std::string> names = exported_names(core::read_file(file));
  if (std::erase(names, "tf_plugin_entry") == 0) throw InputError("it does not export tf_plugin_entry");
  for (const char* of_linker : {"_init", "_fini", "_edata", "_end", "__bss_start"}) std::erase(names, of_linker);
  if (names.empty()) return "tf_plugin_entry alone";
  const size_t count = names.size();
  names.resize(std::min<size_t>(count, 3));
  throw InputError(fmt::format("it exports {} more, such as {}; make them static, or link with the SDK's plugin.map",
                               count, fmt::join(names, ", ")));
}

std::string check_table(const core::Plugin& plugin, const std::string& id) {
  const auto* table = static_cast<const char*>(plugin.capability(id.c_str()));
  if (table == nullptr) throw InputError("it is listed, but has no table");
  const auto known = std::ranges::find_if(kKnownTables, [&](const KnownTable& entry) { return entry.id == id; });
  const uint32_t required = known != kKnownTables.end() ? known->required_bytes : sizeof(uint32_t);
  uint32_t size = 0;
  std::memcpy(&size, table, sizeof(size));
  if (size < required) throw InputError(fmt::format("its table has size {}, of at least {}", size, required));
  for (size_t at = sizeof(void*); at < required; at += sizeof(void*)) {
    if (read_at<const void*>({table, size}, at) == nullptr) {
      throw InputError(fmt::format("function {} of its table is null", at / sizeof(void*)));
    }
  }
  return fmt::format("a table of {} bytes", size);
}

std::string check_unknown_ids(const core::Plugin& plugin) {
  const std::vector<std::string>& listed = plugin.info().capabilities;
  std::vector<std::string> ids = {"", "tf.unknown/0"};
  for (const KnownTable& table : kKnownTables) ids.emplace_back(table.id);
  for (const std::string& id : listed) ids.insert(ids.end(), {id + "99", id.substr(0, id.find('/'))});
  std::erase_if(ids, [&](const std::string& id) { return std::ranges::count(listed, id) > 0; });
  for (const std::string& id : ids) {
    if (plugin.capability(id.c_str()) == nullptr) continue;
    throw InputError(fmt::format("it gives a table for \"{}\", which it does not list", id));
  }
  return fmt::format("no table for any of {} other ids", ids.size());
}

size_t mapped_libraries() {
  size_t count = 0;
  const auto add_one = [](dl_phdr_info* /*library*/, size_t /*size*/, void* total) {
    ++*static_cast<size_t*>(total);
    return 0;
  };
  dl_iterate_phdr(add_one, &count);
  return count;
}

// After a first load, which may have brought in system libraries that stay for good.
std::string check_unloading(const std::string& file) {
  const auto in_use = [] {
    return std::array{mapped_libraries(), core::list_folder("/proc/self/task").size(),
                      core::list_folder("/proc/self/fd").size()};
  };
  constexpr std::array kLeaks = {"a library mapped: look for a thread_local with a destructor, or a unique symbol",
                                 "a thread running: join it in deinit", "a descriptor open: close it in deinit"};
  const auto before = in_use();
  { const core::Plugin again(file); }
  const auto after = in_use();
  for (size_t i = 0; i < kLeaks.size(); ++i) {
    if (after[i] > before[i]) throw InputError(fmt::format("each load leaves {}", kLeaks[i]));
  }
  return "a second load and unload leave no library, thread or descriptor";
}

}  // namespace

void check_library(const std::string& file, const Channel& channel) {
  channel.check("exports", [&] { return check_exports(file); });
  std::optional<core::Plugin> plugin;
  const auto load = [&] { return "build " + plugin.emplace(file).info().build_id.substr(0, 12); };
  if (!channel.check("load", load)) return;
  for (const std::string& id : plugin->info().capabilities) channel.check(id, [&] { return check_table(*plugin, id); });
  channel.check("unknown ids", [&] { return check_unknown_ids(*plugin); });
  channel.check("unload", [&] {
    plugin.reset();
    return check_unloading(file);
  });
}

}  // namespace tf::check
