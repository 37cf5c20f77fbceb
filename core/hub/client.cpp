#include "core/hub/client.h"

#include <fmt/core.h>

#include <algorithm>
#include <boost/json/value.hpp>
#include <cctype>
#include <charconv>
#include <cstdlib>

#include "core/checkpoint/document.h"
#include "core/hub/hub_id.h"
#include "core/hub/settings.h"
#include "core/util/ascii.h"
#include "core/util/bytes.h"
#include "core/util/curl.h"

namespace tf::core {
namespace {

constexpr int kMaxRedirects = 10;
constexpr long kConnectSeconds = 10;
constexpr long kListingSeconds = 30;
// A mirror may fetch a whole file before it sends the first byte.
constexpr long kSilentSeconds = 300;
constexpr size_t kMaxListingBytes = 64 * kMiB;

// Scheme, host and port, as the library that makes the connection reads them.
std::string origin_of(const std::string& url) {
  const std::unique_ptr<CURLU, void (*)(CURLU*)> parsed(curl_url(), curl_url_cleanup);
  if (curl_url_set(parsed.get(), CURLUPART_URL, url.c_str(), 0) != CURLUE_OK) return {};
  std::string origin;
  for (const CURLUPart part : {CURLUPART_SCHEME, CURLUPART_HOST, CURLUPART_PORT}) {
    char* text = nullptr;
    if (curl_url_get(parsed.get(), part, &text, CURLU_DEFAULT_PORT) != CURLUE_OK) return {};
    origin += lower_ascii(text) + " ";
    curl_free(text);
  }
  return origin;
}

std::string escaped(const std::string& path, std::string_view kept) {
  std::string text;
  for (const unsigned char c : path) {
    const bool is_plain = std::isalnum(c) != 0 || kept.find(c) != std::string_view::npos;
    text += is_plain ? std::string(1, c) : fmt::format("%{:02X}", c);
  }
  return text;
}

// Relative, and with no part that is empty, hidden or leads upwards.
bool is_safe_path(std::string_view name) {
  const std::string path = fmt::format("/{}/", name);
  return path.find("//") == std::string::npos && path.find("/.") == std::string::npos &&
         std::none_of(path.begin(), path.end(), [](unsigned char c) { return c < ' ' || c == '\\'; });
}

std::string text_at(const boost::json::value& object, const char* key) {
  const boost::json::value* value = object.is_object() ? object.get_object().if_contains(key) : nullptr;
  return value != nullptr && value->is_string() ? std::string(value->get_string()) : std::string();
}

std::optional<uint64_t> number_in(std::string_view text) {
  uint64_t number = 0;
  if (std::from_chars(text.data(), text.data() + text.size(), number).ec != std::errc{}) return std::nullopt;
  return number;
}

bool succeeded(const Curl& curl) { return curl.status() / 100 == 2; }

// `on_bytes` sees only the body of a success.
void perform(Curl& curl, const Curl::OnBytes& on_bytes = {}) {
  const CURLcode code = curl.perform([&](std::string_view bytes) {
    if (on_bytes && succeeded(curl)) on_bytes(bytes);
  });
  if (code != CURLE_OK) throw PassingHubError("the connection to the hub failed: " + curl.explain(code));
}

// Where the body starts in the file.
uint64_t start_of(const Curl& curl) {
  if (curl.status() != 206) return 0;
  const std::string range = curl.header("Content-Range").value_or("");  // "bytes 100-199/200"
  const std::optional<uint64_t> start = number_in(range.substr(range.find(' ') + 1));
  if (!start) throw InputError("the hub sent part of a file without saying which");
  return *start;
}

}  // namespace

HubClient::HubClient(std::string repository)
    : repository_(std::move(repository)), endpoint_(hub_endpoint()), token_(hub_token()) {
  if (!origin_of(endpoint_).starts_with("http")) throw InputError("HF_ENDPOINT must begin with https:// or http://");
}

HubListing HubClient::list(const std::string& revision) const {
  std::string body;
  const std::string url = fmt::format("{}/api/models/{}/revision/{}", endpoint_, repository_, escaped(revision, "-._"));
  follow(url, "it", [&](Curl& curl) {
    curl.set(CURLOPT_TIMEOUT, kListingSeconds);
    perform(curl, [&](std::string_view bytes) {
      body += bytes;
      if (body.size() > kMaxListingBytes) throw InputError("the hub's list of its files is too long");
    });
    return succeeded(curl);
  });
  const boost::json::value answer = parse_json_object(body, "the hub's answer");
  HubListing listing{text_at(answer, "sha"), {}};
  const boost::json::value* siblings = answer.get_object().if_contains("siblings");
  if (!is_plain_name(listing.commit) || siblings == nullptr || !siblings->is_array()) {
    throw InputError("the hub's answer has no commit or no list of files");
  }
  for (const boost::json::value& sibling : siblings->get_array()) {
    if (std::string name = text_at(sibling, "rfilename"); is_safe_path(name)) listing.files.insert(std::move(name));
  }
  return listing;
}

// The hub answers for a large file with a redirect that bears its facts; the storage behind it has another ETag.
HubFile HubClient::describe(const std::string& commit, const std::string& name) const {
  std::optional<std::string> etag;
  std::optional<uint64_t> bytes;
  follow(file_url(commit, name), name, [&](Curl& curl) {
    curl.set(CURLOPT_NOBODY, 1L);
    perform(curl);
    if (!etag) etag = curl.header("X-Linked-Etag");
    if (!bytes) bytes = number_in(curl.header("X-Linked-Size").value_or(""));
    if (!succeeded(curl)) return curl.status() < 400 && etag && bytes;
    if (!etag) etag = curl.header("ETag");
    if (!bytes) bytes = number_in(curl.header("Content-Length").value_or(""));
    return true;
  });
  HubFile file{name, etag.value_or(""), bytes.value_or(0)};
  if (file.etag.starts_with("W/")) file.etag.erase(0, 2);
  std::erase(file.etag, '"');
  if (!is_plain_name(file.etag) || !bytes) throw InputError("the hub gives no usable ETag and size for " + name);
  return file;
}

void HubClient::read(const std::string& commit, const std::string& name, uint64_t offset,
                     const OnPiece& on_piece) const {
  read_range(commit, name, offset > 0 ? fmt::format("bytes={}-", offset) : "", on_piece);
}

void HubClient::read_start(const std::string& commit, const HubFile& file, uint64_t bytes, std::string& start) const {
  if (start.size() >= bytes) return;
  // A server without ranges sends the whole file.
  struct TooMuch : std::exception {};
  const auto append = [&](uint64_t offset, std::string_view piece) {
    if (offset > start.size())
      throw InputError(fmt::format("the hub sent bytes of {} that were not asked for", file.name));
    start.resize(offset);
    start.append(piece.substr(0, bytes - offset));
    if (offset + piece.size() > bytes) throw TooMuch();
  };
  const bool is_whole = start.empty() && bytes == file.bytes;
  try {
    read_range(commit, file.name, is_whole ? "" : fmt::format("bytes={}-{}", start.size(), bytes - 1), append);
  } catch (const TooMuch&) {
    return;
  }
  if (start.size() < bytes) throw PassingHubError(fmt::format("the hub sent only part of {}", file.name));
}

void HubClient::read_range(const std::string& commit, const std::string& name, const std::string& range,
                           const OnPiece& on_piece) const {
  follow(file_url(commit, name), name, [&](Curl& curl) {
    if (!range.empty()) curl.add_header("Range: " + range);
    curl.set(CURLOPT_BUFFERSIZE, 512L << 10);
    std::optional<uint64_t> position;
    perform(curl, [&](std::string_view bytes) {
      if (!position) position = start_of(curl);
      on_piece(*position, bytes);
      *position += bytes.size();
    });
    return succeeded(curl);
  });
}

std::string HubClient::file_url(const std::string& commit, const std::string& name) const {
  return fmt::format("{}/{}/resolve/{}/{}", endpoint_, repository_, commit, escaped(name, "/-._"));
}

std::unique_ptr<Curl> HubClient::prepare(const std::string& url) const {
  auto curl = std::make_unique<Curl>(url);
  curl->set(CURLOPT_CONNECTTIMEOUT, kConnectSeconds);
  curl->set(CURLOPT_LOW_SPEED_LIMIT, 1L);
  curl->set(CURLOPT_LOW_SPEED_TIME, kSilentSeconds);
  curl->add_header("Accept-Encoding: identity");
  if (const char* authorities = std::getenv("SSL_CERT_FILE"); authorities != nullptr && *authorities != '\0') {
    curl->set(CURLOPT_CAINFO, authorities);
  }
  if (!token_.empty() && origin_of(url) == origin_of(endpoint_)) curl->add_header("Authorization: Bearer " + token_);
  return curl;
}

void HubClient::follow(std::string url, const std::string& subject, const std::function<bool(Curl&)>& send) const {
  for (int redirects = 0; redirects <= kMaxRedirects; ++redirects) {
    const std::unique_ptr<Curl> curl = prepare(url);
    if (send(*curl)) return;
    std::optional<std::string> next = curl->redirect_url();
    if (!next) refuse_status(*curl, subject);
    url = std::move(*next);
  }
  throw InputError("the hub keeps redirecting the request for " + subject);
}

void HubClient::refuse_status(const Curl& curl, const std::string& subject) const {
  const long status = curl.status();
  const std::string code = curl.header("X-Error-Code").value_or("");
  const char* advice = token_.empty() ? "set HF_TOKEN" : "check that your token is valid and may read it";
  if (code == "GatedRepo") {
    throw InputError(fmt::format("it is gated: ask for access at {}/{}, and {}", endpoint_, repository_, advice));
  }
  if (code == "RevisionNotFound") throw InputError("it has no such branch, tag or commit");
  // To a stranger, the hub answers 401 for what does not exist.
  if (code == "RepoNotFound" || status == 401) {
    throw InputError(fmt::format("the hub has no such repository; if it is private, {}", advice));
  }
  const std::string message = fmt::format("asked for {}, the hub answered with status {}", subject, status);
  const auto wait = requested_wait([&](const char* name) { return curl.header(name).value_or(""); });
  if (status == 429 || (status == 503 && wait)) {
    const char* remedy = status == 429 && token_.empty() ? " (HF_TOKEN raises its limit on requests)" : "";
    throw HubBusyError(message + remedy, wait.value_or(std::chrono::seconds(0)));
  }
  if (status == 408 || status >= 500) throw PassingHubError(message);
  throw InputError(message);
}

}  // namespace tf::core
