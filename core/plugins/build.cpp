#include "core/plugins/build.h"

#include <fmt/core.h>

#include <algorithm>
#include <atomic>
#include <system_error>
#include <utility>

#include "core/util/error.h"
#include "core/util/files.h"
#include "core/util/sha256.h"

namespace tf::core {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMarkLength = 5;

// The string table cannot grow, so a mark takes the place of the name's first letters: "libtiny.so" is "+002any.so".
std::string fresh_name(std::string name) {
  static std::atomic<uint16_t> count = 0;
  return name.replace(0, kMarkLength, fmt::format("+{:04x}", count++));
}

LibraryImage read_companion(const std::string& name, const fs::path& path) {
  try {
    if (name.size() < kMarkLength) throw InputError(fmt::format("its name needs {} letters or more", kMarkLength));
    return LibraryImage(read_file(path));
  } catch (const InputError& error) {
    throw InputError(fmt::format("its companion {}: {}", path.string(), error.what()));
  }
}

}  // namespace

Build::Build(const fs::path& file) : image_(read_file(file)) {
  info_.name = file.stem().string();
  info_.path = fs::absolute(file);
  info_.build_id = sha256_hex(image_.bytes());
  add_companions(image_, info_.path, {});
  for (const Companion& companion : companions_) {
    info_.build_id = sha256_hex(info_.build_id + sha256_hex(companion.image.bytes()));
  }
}

Build::Build(const BuildFiles& files) : info_(files.info), image_(files.image) {
  for (const auto& [name, image] : files.companions) companions_.push_back({name, LibraryImage(image)});
}

KeptBuild Build::keep() const {
  BuildFiles files{info_, image_.bytes(), {}};
  for (const Companion& companion : companions_) files.companions.emplace_back(companion.name, companion.image.bytes());
  return std::make_shared<const BuildFiles>(std::move(files));
}

// `folders` are those of the libraries that led here.
void Build::add_companions(const LibraryImage& of, const fs::path& file, std::vector<fs::path> folders) {
  std::error_code ignored;
  for (const fs::path& place : {fs::weakly_canonical(file, ignored), file}) {  // it may be a link into a build tree
    const std::vector<fs::path> own = of.origin_folders(place.parent_path());
    folders.insert(folders.begin(), own.begin(), own.end());
  }
  for (const std::string& name : of.needed()) {
    if (name.find('/') != std::string::npos) continue;
    if (std::ranges::find(companions_, name, &Companion::name) != companions_.end()) continue;
    const auto folder = std::ranges::find_if(folders, [&](const fs::path& each) { return has_entry(each / name); });
    if (folder == folders.end()) continue;
    const fs::path path = *folder / name;
    const LibraryImage image = read_companion(name, path);
    companions_.push_back({name, image});
    info_.companions.push_back(path);
    add_companions(image, path, folders);
  }
}

std::unique_ptr<PrivateCopy> Build::copy() const {
  std::vector<std::string> names;
  names.reserve(companions_.size());
  for (const Companion& companion : companions_) names.push_back(fresh_name(companion.name));
  const auto adapted = [&](LibraryImage image) {
    for (size_t i = 0; i < names.size(); ++i) image.rename(companions_[i].name, names[i]);
    image.flatten_rpath();
    image.demote_unique_symbols();
    return image;
  };
  auto copy = std::make_unique<PrivateCopy>(info_.name, adapted(image_).bytes());
  for (size_t i = 0; i < names.size(); ++i) copy->add(names[i], adapted(companions_[i].image).bytes());
  return copy;
}

}  // namespace tf::core
