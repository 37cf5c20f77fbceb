#include "core/hub/pull.h"

#include "core/checkpoint/document.h"
#include "core/hub/download.h"
#include "core/hub/selection.h"
#include "core/hub/settings.h"
#include "core/util/log.h"

namespace tf::core {
namespace {

namespace fs = std::filesystem;

// Throws InputError if the index lists one that is not among `names`.
std::vector<std::string> shards_of(const FileSelection& selection, const fs::path& snapshot,
                                   const std::set<std::string>& names) {
  if (selection.index.empty()) return {};
  std::vector<std::string> shards = shards_in(selection.index, read_document(snapshot / selection.index));
  for (const std::string& shard : shards) {
    if (!names.contains(shard)) throw InputError(fmt::format("{} lists {}, which is missing", selection.index, shard));
  }
  return shards;
}

std::optional<fs::path> find_cached(const HubId& id, const CachedRepository& cache) {
  const std::optional<std::string> commit = cache.main_commit();
  if (!commit) return std::nullopt;
  const std::vector<std::string> files = cache.files(*commit);
  const std::set<std::string> names(files.begin(), files.end());
  try {
    const FileSelection selection = select_files(names, id.quant);
    shards_of(selection, cache.snapshot(*commit), names);
    return cache.snapshot(*commit) / selection.model;
  } catch (const InputError& error) {
    log_info("the cached copy of {} will not do: {}", id.repository, error.what());
    return std::nullopt;
  }
}

fs::path download(const HubId& id, const CachedRepository& cache, const HubClient& hub, const HubListing& listing) {
  const FileSelection selection = select_files(listing.files, id.quant);
  const fs::path snapshot = cache.snapshot(listing.commit);
  download_files(hub, cache, listing.commit, selection.files, id.text());
  download_files(hub, cache, listing.commit, shards_of(selection, snapshot, listing.files), id.text());
  // Last, so that the older commit serves until this one is whole.
  cache.set_main_commit(listing.commit);
  return snapshot / selection.model;
}

fs::path pull_newest(const HubId& id, const CachedRepository& cache) {
  const HubClient hub(id.repository);
  // Tried only once: someone with no network should hear so at once.
  return download(id, cache, hub, hub.list("main"));
}

// Another tool may have fetched the weights but not the tokenizer, which only the hub's list can show. As often it
// left out only what no one reads, so a cache that is read-only, or a token that is gone, must not stop the start.
fs::path complete(const HubId& id, const CachedRepository& cache, const fs::path& cached) {
  try {
    const HubClient hub(id.repository);
    return download(id, cache, hub, hub.list(cache.main_commit().value()));
  } catch (const std::runtime_error& error) {
    log_warning("using {} as it is in the cache: {}", id.text(), error.what());
    return cached;
  }
}

fs::path find_or_pull(const HubId& id, Pull pull) {
  const CachedRepository cache(id.repository);
  const bool offline = hub_is_offline();
  if (pull == Pull::kNewest && !offline) return pull_newest(id, cache);
  const std::optional<fs::path> cached = find_cached(id, cache);
  if (pull == Pull::kMissing && !offline) return cached ? complete(id, cache, *cached) : pull_newest(id, cache);
  if (cached) return *cached;
  throw InputError(fmt::format("it is not in the Hugging Face cache; {}get it with `tf-host pull {}`",
                               offline ? "unset HF_HUB_OFFLINE and " : "", id.text()));
}

}  // namespace

fs::path pull_model(const HubId& id, Pull pull) {
  try {
    return find_or_pull(id, pull);
  } catch (const std::runtime_error& error) {
    throw InputError(fmt::format("cannot get {}: {}", id.text(), error.what()));
  }
}

}  // namespace tf::core
