#include "core/hub/cache.h"

#include <fmt/core.h>
#include <unistd.h>

#include <fstream>

#include "core/hub/hub_id.h"
#include "core/hub/settings.h"
#include "core/util/ascii.h"
#include "core/util/error.h"
#include "core/util/files.h"

namespace tf::core {
namespace {

namespace fs = std::filesystem;

// To be renamed to `path`, so that no reader sees it half made.
fs::path draft_of(const fs::path& path) {
  fs::create_directories(path.parent_path());
  fs::path draft = path.parent_path() / fmt::format(".{}.{}.tmp", path.filename().string(), getpid());
  fs::remove(draft);
  return draft;
}

}  // namespace

CachedRepository::CachedRepository(const std::string& repository) {
  const std::optional<fs::path> cache = hub_cache_folder();
  if (!cache) throw InputError("there is no place for the Hugging Face cache: set HF_HOME");
  const size_t slash = repository.find('/');
  folder_ = fs::absolute(*cache) / ("models--" + repository.substr(0, slash) + "--" + repository.substr(slash + 1));
}

fs::path CachedRepository::lock(const std::string& etag) const {
  return folder_.parent_path() / ".locks" / folder_.filename() / (etag + ".lock");
}

std::optional<std::string> CachedRepository::commit_of(const std::string& revision) const {
  const fs::path reference = folder_ / "refs" / revision;
  const bool is_named = has_entry(reference) && !is_folder(reference);
  std::string commit = is_named ? std::string(trim_ascii(read_file(reference))) : revision;
  if (!is_plain_name(commit)) return std::nullopt;
  if (is_folder(snapshot(commit))) return commit;
  constexpr size_t kShortestCommit = 7;  // as git prints it
  std::vector<std::string> whole = commit.size() >= kShortestCommit ? commits() : std::vector<std::string>();
  std::erase_if(whole, [&](const std::string& name) { return !name.starts_with(commit); });
  return whole.size() == 1 ? std::optional(whole.front()) : std::nullopt;
}

std::vector<std::string> CachedRepository::commits() const {
  std::vector<std::string> commits;
  if (!is_folder(snapshot({}))) return commits;
  for (const fs::path& entry : list_folder(snapshot({}))) {
    if (is_folder(entry)) commits.push_back(entry.filename());
  }
  return commits;
}

std::vector<std::string> CachedRepository::files(const std::string& commit) const {
  std::vector<std::string> names;
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(snapshot(commit))) {
    if (entry.is_regular_file()) names.push_back(entry.path().lexically_relative(snapshot(commit)));
  }
  return names;
}

void CachedRepository::create_folders() const {
  fs::create_directories(blob({}));
  fs::create_directories(lock({}).parent_path());
}

void CachedRepository::link(const std::string& commit, const std::string& file, const std::string& etag) const {
  const fs::path path = snapshot(commit) / file;
  const fs::path draft = draft_of(path);
  fs::create_symlink(blob(etag).lexically_relative(path.parent_path()), draft);
  fs::rename(draft, path);
}

void CachedRepository::set_commit_of(const std::string& revision, const std::string& commit) const {
  if (commit_of(revision) == commit) return;
  const fs::path reference = folder_ / "refs" / revision;
  const fs::path draft = draft_of(reference);
  // huggingface_hub would take a newline for part of the commit.
  if (!(std::ofstream(draft) << commit << std::flush)) throw InputError("cannot write " + draft.string());
  fs::rename(draft, reference);
}

std::optional<fs::path> find_in_hub_cache(const std::string& hub_id) {
  const std::optional<HubId> id = parse_hub_id(hub_id);
  if (!hub_cache_folder() || !id || !id->quant.empty()) return std::nullopt;
  const CachedRepository cached(id->repository);
  if (id->revision.empty()) return is_folder(cached.snapshot({})) ? std::optional(cached.folder()) : std::nullopt;
  const std::optional<std::string> commit = cached.commit_of(id->revision);
  return commit ? std::optional(cached.snapshot(*commit)) : std::nullopt;
}

}  // namespace tf::core
