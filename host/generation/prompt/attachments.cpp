#include "host/generation/prompt/attachments.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "core/media/data_url.h"
#include "core/media/document.h"
#include "core/media/format.h"
#include "core/media/source.h"
#include "core/models/vision/semaphore.h"
#include "host/generation/request/overflow.h"
#include "host/generation/request/parts.h"

namespace tf::host {
namespace {

namespace json = boost::json;

// Of all a request's files.
constexpr size_t kMaxFileTextBytes = size_t{16} << 20;

// An attachment's part in its message.
struct Place {
  json::object* part;
  bool is_fresh;
};

// One for each of the conversation's files, or else for each of its media.
std::vector<Place> places_of(Conversation& chat, bool wants_files) {
  std::vector<Place> places;
  for (size_t index = 0; index < chat.messages.size(); ++index) {
    json::array* parts = chat.messages[index].at("content").if_array();
    if (parts == nullptr) continue;
    for (json::value& part : *parts) {
      const json::value& type = part.at("type");
      if (type == "text" || (type == "file") != wants_files) continue;
      places.push_back({&part.as_object(), index == chat.fresh_message});
    }
  }
  return places;
}

json::object text_part(std::string_view text) { return {{"type", "text"}, {"text", text}}; }

// Joins texts that have become neighbours. Content that is all text becomes a string.
void join_texts(Conversation& chat) {
  for (json::value& message : chat.messages) {
    json::value& content = message.at("content");
    if (!content.is_array()) continue;
    json::array parts;
    std::string text;
    for (json::value& part : content.get_array()) {
      if (part.at("type") == "text") {
        append_part(text, part.at("text").as_string());
        continue;
      }
      if (!text.empty()) parts.emplace_back(text_part(std::exchange(text, {})));
      parts.push_back(std::move(part));
    }
    if (parts.empty()) {
      content = text;
      continue;
    }
    if (!text.empty()) parts.emplace_back(text_part(text));
    content = std::move(parts);
  }
}

bool is_about_the_request(const core::InputError& error) {
  return error.code() == "cancelled" || error.code() == kOverflowCode;
}

void read_files(Conversation& chat, const std::optional<core::FetchOptions>& fetching,
                const core::IsCancelled& is_cancelled) {
  static core::Semaphore readers(4);
  const std::vector<Place> places = places_of(chat, true);
  size_t room = kMaxFileTextBytes;
  for (size_t i = 0; i < places.size(); ++i) {
    core::throw_if_cancelled(is_cancelled);
    std::string text;
    try {
      std::string file = core::read_picture_file(chat.files[i].url, fetching, is_cancelled);
      const core::Semaphore::Permit permit = readers.acquire(is_cancelled);
      const bool is_pdf = core::recognise_format(file).kind == core::FileKind::kPdf;
      const std::string found = core::read_document_text(std::move(file), room, is_cancelled);
      room -= found.size();
      if (!is_pdf) core::require_utf8(found);
      core::append_repaired_utf8(found, text);  // a PDF's fonts may map to half a character
    } catch (const core::InputError& error) {
      if (places[i].is_fresh || is_about_the_request(error)) {
        throw core::InputError(chat.files[i].name + ": " + error.what(), error.code());
      }
      text = unread_note("file", error.what());
    }
    *places[i].part = text_part(text);
  }
  chat.files.clear();
  join_texts(chat);
}

// `cause` is asked about each image or video that is not fresh, oldest first, and is empty for one that stays. Returns
// whether any went.
bool replace_media(Conversation& chat, const std::function<std::string(const core::Media&)>& cause) {
  const std::vector<Place> places = places_of(chat, false);
  std::vector<core::Media> kept;
  for (size_t i = 0; i < places.size(); ++i) {
    core::Media& media = chat.media[i];
    if (const std::string why = places[i].is_fresh ? "" : cause(media); why.empty()) {
      kept.push_back(std::move(media));
    } else {
      *places[i].part = text_part(unread_note(core::name_of(media.kind), why));
    }
  }
  chat.media = std::move(kept);
  join_texts(chat);
  return chat.media.size() < places.size();
}

// The oldest go first.
void keep_to_limits(Conversation& chat, const core::VisionOptions& vision) {
  const auto images = static_cast<size_t>(std::ranges::count(chat.media, core::MediaKind::kImage, &core::Media::kind));
  size_t counts[] = {images, chat.media.size() - images};  // by MediaKind
  replace_media(chat, [&](const core::Media& media) -> std::string {
    const uint32_t most = media.kind == core::MediaKind::kImage ? vision.max_images : vision.max_videos;
    if (most == 0) return "the model takes none";
    return counts[static_cast<size_t>(media.kind)]-- > most ? fmt::format("only the last {} are shown", most) : "";
  });
}

// What its header shows to be wrong with a picture that is at hand.
std::string fault_in_header(const core::Media& media) {
  if (media.kind != core::MediaKind::kImage || !core::is_data_url(media.url)) return {};
  try {
    core::read_picture_size(core::read_picture_file(media.url, std::nullopt));
    return {};
  } catch (const core::InputError& error) {
    return error.what();
  }
}

bool has_old_media(Conversation& chat) { return !std::ranges::all_of(places_of(chat, false), &Place::is_fresh); }

}  // namespace

void with_readable_attachments(Prompt prompt, const core::VisionOptions& vision, const core::IsCancelled& is_cancelled,
                               const std::function<void(Prompt)>& use) {
  if (!has_media(prompt)) return use(std::move(prompt));
  auto& chat = std::get<Conversation>(prompt);
  read_files(chat, vision.fetching, is_cancelled);
  keep_to_limits(chat, vision);
  for (bool is_first = true; has_old_media(chat); is_first = false) {
    try {
      return use(prompt);
    } catch (const core::InputError& error) {
      const std::string_view message = error.what();
      // Where one is bad many may be, so they are sought at once.
      const auto cause = [&](const core::Media& media) {
        if (message.starts_with(media.name + ": ")) return std::string(message.substr(media.name.size() + 2));
        return is_first ? fault_in_header(media) : "";
      };
      if (is_about_the_request(error) || !replace_media(chat, cause)) throw;
    }
  }
  use(std::move(prompt));
}

}  // namespace tf::host
