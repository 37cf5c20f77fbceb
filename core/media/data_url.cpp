#include "core/media/data_url.h"

#include <array>
#include <cstdint>
#include <optional>

#include "core/util/ascii.h"
#include "core/util/error.h"
#include "core/util/percent.h"

namespace tf::core {
namespace {

constexpr std::string_view kAlphabet = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
constexpr size_t kMaxHeaderBytes = 256;
constexpr size_t kMaxFiles = 65536;

// Beside the digits, 0 to 63.
enum : uint8_t { kSpace = 64, kPadding, kForeign };

constexpr std::array<uint8_t, 256> kMeanings = [] {
  std::array<uint8_t, 256> meanings{};
  meanings.fill(kForeign);
  for (size_t i = 0; i < kAlphabet.size(); ++i) meanings[static_cast<uint8_t>(kAlphabet[i])] = i;
  for (const char c : kAsciiSpace) meanings[static_cast<uint8_t>(c)] = kSpace;
  meanings['-'] = meanings['+'];
  meanings['_'] = meanings['/'];
  meanings['='] = kPadding;
  return meanings;
}();

[[noreturn]] void refuse_character(uint8_t c, size_t end, std::string_view why) {
  const std::string name =
      c > ' ' && c < 127 ? std::string{'\'', static_cast<char>(c), '\''} : "byte " + std::to_string(c);
  throw InputError("bad base64: " + name + " at position " + std::to_string(end) + " " + std::string(why));
}

// The media type may hold commas of its own, as browsers record it: "video/webm;codecs=vp8,opus;base64,".
std::optional<std::string_view> base64_payload(std::string_view url) {
  std::string_view rest = url;
  while (!rest.empty() && url.size() - rest.size() < kMaxHeaderBytes) {
    const std::string_view part = take_until(rest, ',');
    const std::string_view last = trim_ascii(part.substr(part.find_last_of(";:") + 1));
    if (last.size() == 6 && starts_with_any_case(last, "base64")) return rest;
  }
  return std::nullopt;
}

}  // namespace

std::string encode_base64(std::string_view bytes) {
  std::string text;
  text.reserve((bytes.size() + 2) / 3 * 4);
  for (size_t at = 0; at < bytes.size(); at += 3) {
    const std::string_view group = bytes.substr(at, 3);
    uint32_t bits = 0;
    for (size_t i = 0; i < group.size(); ++i) bits |= static_cast<uint8_t>(group[i]) << (16 - 8 * i);
    for (size_t i = 0; i < 4; ++i) text += i <= group.size() ? kAlphabet[bits >> (18 - 6 * i) & 63] : '=';
  }
  return text;
}

std::string decode_base64(std::string_view text) {
  std::string bytes(text.size() / 4 * 3 + 2, '\0');
  char* out = bytes.data();
  uint32_t bits = 0;
  uint32_t held = 0;
  bool padded = false;
  for (size_t at = 0; at < text.size();) {
    const uint8_t c = take_unescaped(text, at);
    const uint8_t meaning = kMeanings[c];
    if (meaning >= kSpace) {
      if (meaning == kForeign) refuse_character(c, at, "is not in its alphabet");
      padded |= meaning == kPadding;
      continue;
    }
    if (padded) refuse_character(c, at, "follows the padding");
    bits = bits << 6 | meaning;
    held += 6;
    if (held >= 8) {
      held -= 8;
      *out++ = static_cast<char>(bits >> held);
    }
  }
  if (held == 6) throw InputError("bad base64: it is cut off in the middle of a byte");
  bytes.resize(out - bytes.data());
  return bytes;
}

bool is_data_url(std::string_view url) { return starts_with_any_case(trim_ascii(url), "data:"); }

std::vector<std::string> decode_data_url(std::string_view url) {
  url = trim_ascii(url);
  const size_t comma = url.find(',');
  if (!is_data_url(url) || comma == std::string_view::npos) {
    throw InputError("the data URL is malformed: it should begin like \"data:image/png;base64,\"");
  }
  std::vector<std::string> files;
  if (std::optional<std::string_view> payload = base64_payload(url)) {
    while (!payload->empty()) {
      if (files.size() == kMaxFiles) {
        throw InputError("the data URL holds more than " + std::to_string(kMaxFiles) + " frames");
      }
      files.push_back(decode_base64(take_until(*payload, ',')));
    }
  } else {
    files.push_back(unescape(url.substr(comma + 1)));
  }
  if (files.empty() || files.front().empty()) throw InputError("the data URL is empty");
  return files;
}

}  // namespace tf::core
