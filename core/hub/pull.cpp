#include "core/hub/pull.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <iterator>

#include "core/checkpoint/document.h"
#include "core/checkpoint/gguf_drafters.h"
#include "core/hub/download.h"
#include "core/hub/preview.h"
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

class Puller {
 public:
  Puller(const HubId& id, const PullOptions& options) : id_(id), options_(options), cache_(id.repository) {}

  PulledModel pull() const {
    const bool offline = hub_is_offline();
    const bool takes_cached = offline || options_.pull != Pull::kNewest;
    const std::optional<std::string> commit = takes_cached ? cache_.commit_of(id_.revision_or_main()) : std::nullopt;
    if (const std::optional<PulledModel> cached = commit ? find_cached(*commit) : std::nullopt) {
      return offline ? *cached : complete(*commit, *cached);
    }
    if (offline) {
      return without_hub(fmt::format(
          "it is not in the Hugging Face cache; unset HF_HUB_OFFLINE and get it with `tf-host pull {}`", id_.text()));
    }
    const HubClient hub(id_.repository);
    HubListing listing;
    try {
      try_unless_unreachable([&] { listing = hub.list(id_.revision_or_main()); });
    } catch (const InputError& error) {
      if (!takes_cached) throw;
      return without_hub(error.what());
    }
    for (const std::string& other : takes_cached ? other_commits() : std::vector<std::string>()) {
      if (other != listing.commit) log_info("the cache has {}@{}, which is not the main commit", id_.repository, other);
    }
    return fetch(hub, listing);
  }

 private:
  FileSelection select(const std::set<std::string>& names) const {
    return select_files(names, id_.quant, options_.wanted == Wanted::kDrafter);
  }

  std::optional<FileSelection> drafter_of(const FileSelection& model, const std::set<std::string>& names) const {
    return options_.wanted == Wanted::kModelAndDrafter ? select_drafter(names, model) : std::nullopt;
  }

  std::optional<PulledModel> find_cached(const std::string& commit) const {
    const std::vector<std::string> files = cache_.files(commit);
    const std::set<std::string> names(files.begin(), files.end());
    const fs::path snapshot = cache_.snapshot(commit);
    try {
      const FileSelection selection = select(names);
      shards_of(selection, snapshot, names);
      const std::optional<FileSelection> drafter = drafter_of(selection, names);
      return PulledModel{{snapshot / selection.model, {}}, {drafter ? snapshot / drafter->model : fs::path(), {}}};
    } catch (const InputError& error) {
      log_info("the cached copy of {} will not do: {}", id_.repository, error.what());
      return std::nullopt;
    }
  }

  // For a bare id: the commits that the cache has the model of, since `hf download --revision` leaves no refs/main.
  std::vector<std::string> other_commits() const {
    std::vector<std::string> commits = id_.revision.empty() ? cache_.commits() : std::vector<std::string>();
    const std::optional<std::string> main = cache_.commit_of("main");
    std::erase_if(commits, [&](const std::string& commit) { return commit == main || !find_cached(commit); });
    return commits;
  }

  PulledModel without_hub(const std::string& why) const {
    const std::vector<std::string> commits = other_commits();
    if (commits.empty()) throw InputError(why);
    if (commits.size() > 1) {
      throw InputError(
          fmt::format("the cache has several revisions of it, and the hub cannot say which is the main "
                      "one; name one as {}@REVISION: {}",
                      id_.repository, fmt::join(commits, ", ")));
    }
    log_warning("using commit {} of {}, the only one in the cache, which may not be the main one", commits.front(),
                id_.text());
    return find_cached(commits.front()).value();
  }

  // Another tool may have fetched the weights but not the tokenizer, which only the hub's list can show. As often it
  // left out only what no one reads, so a cache that is read-only, or a token that is gone, must not stop the start.
  PulledModel complete(const std::string& commit, const PulledModel& cached) const {
    try {
      const HubClient hub(id_.repository);
      return fetch(hub, hub.list(commit));
    } catch (const std::runtime_error& error) {
      log_warning("using {} as it is in the cache: {}", id_.text(), error.what());
      return cached;
    }
  }

  PulledModel fetch(const HubClient& hub, const HubListing& listing) const {
    const FileSelection selection = select(listing.files);
    PulledModel pulled{fetch_files(hub, listing, selection), {}};
    // Only now, so that the older commit serves until this one is whole.
    if (options_.pull != Pull::kPreview) cache_.set_commit_of(id_.revision_or_main(), listing.commit);
    try {
      if (const auto drafter = drafter_of(selection, listing.files))
        pulled.drafter = fetch_files(hub, listing, *drafter);
    } catch (const std::runtime_error& error) {
      log_warning("going on without the drafter beside {}: {}", id_.text(), error.what());
    }
    return pulled;
  }

  PulledFiles fetch_files(const HubClient& hub, const HubListing& listing, const FileSelection& selection) const {
    const std::string& commit = listing.commit;
    std::shared_ptr<const Preview> preview;
    const auto previewed = [&](const std::vector<HubFile>& files) {
      if (!preview) preview = std::make_shared<const Preview>(cache_, commit);
      preview->add(hub, files);
      return preview->snapshot();
    };

    std::vector<HubFile> files = describe_missing(hub, cache_, commit, selection.files);
    const auto index = std::ranges::find(files, selection.index, &HubFile::name);
    const fs::path with_index = index == files.end() ? cache_.snapshot(commit) : previewed({*index});
    std::ranges::move(describe_missing(hub, cache_, commit, shards_of(selection, with_index, listing.files)),
                      std::back_inserter(files));
    const fs::path cached = cache_.snapshot(commit) / selection.model;
    if (files.empty()) return {cached, {}};
    if (options_.pull == Pull::kPreview) return {previewed(files) / selection.model, preview};

    const uint64_t bytes = bytes_to_download(cache_, files);
    check_room(cache_, bytes);
    if (options_.check && bytes > options_.unchecked_bytes && !is_gguf_drafter(selection.model)) {
      log_info("checking the headers of {}", id_.text());
      const fs::path path = previewed(files) / selection.model;
      try {
        options_.check(path);
      } catch (const InputError& error) {
        throw InputError(preview->reworded(error.what(), id_.repository));
      }
    }
    preview.reset();
    download_files(hub, cache_, commit, files, selection.model.ends_with(".gguf") ? selection.model : id_.text());
    return {cached, {}};
  }

  const HubId& id_;
  const PullOptions& options_;
  CachedRepository cache_;
};

}  // namespace

PulledModel pull_model(const HubId& id, const PullOptions& options) {
  try {
    return Puller(id, options).pull();
  } catch (const std::runtime_error& error) {
    throw InputError(fmt::format("cannot get {}: {}", id.text(), error.what()));
  }
}

}  // namespace tf::core
