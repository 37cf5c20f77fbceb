// build: core/hub/hub_id.cpp core/hub/retry.cpp core/hub/selection.cpp core/checkpoint/gguf_drafters.cpp
// build: core/checkpoint/gguf_parts.cpp core/checkpoint/document.cpp core/util/files.cpp core/util/bytes.cpp
// build: core/checkpoint/gguf_file.cpp core/util/mapped_file.cpp core/text/utf8.cpp
// build: tests/fuzz/support/boost_json.cpp tests/fuzz/support/no_log.cpp -lcurl -lutf8proc -lfmt
//
// An input's lines are a hub id, a response's Retry-After, Date and RateLimit, and the names of a repository's files.
#include <map>

#include "core/checkpoint/gguf_drafters.h"
#include "core/hub/hub_id.h"
#include "core/hub/retry.h"
#include "core/hub/selection.h"
#include "core/util/ascii.h"
#include "tests/fuzz/fuzz.h"

void fuzz(std::string_view input) {
  using namespace tf::core;
  const std::optional<HubId> id = parse_hub_id(take_until(input, '\n'));
  if (id) {
    require(parse_hub_id(id->text()).value().text() == id->text());
    // Both become paths in the cache.
    for (const std::string& path : {id->repository, id->revision_or_main()}) {
      require(!path.starts_with('/') && ("/" + path).find("/.") == std::string::npos);
    }
  }

  std::map<std::string, std::string> headers;
  for (const char* name : {"Retry-After", "Date", "RateLimit"}) headers[name] = take_until(input, '\n');
  const auto wait = requested_wait([&](const char* name) { return headers.at(name); });
  require(!wait || wait->count() >= 0);

  std::set<std::string> names;
  while (!input.empty()) names.emplace(take_until(input, '\n'));
  const FileSelection model = select_files(names, id ? id->quant : "", false);
  for (const std::string& file : model.files) require(names.contains(file));
  if (const std::optional<FileSelection> drafter = select_drafter(names, model)) {
    require(names.contains(drafter->model) && is_gguf_drafter(drafter->model) && !is_gguf_drafter(model.model));
  }
}
