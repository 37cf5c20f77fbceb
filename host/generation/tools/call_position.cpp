#include "host/generation/tools/call_position.h"

#include <algorithm>
#include <functional>
#include <utility>

namespace tf::host {
namespace {

using core::grammar::mix_in;
using core::grammar::Position;

constexpr std::string_view kJsonArguments = " \"arguments\": ";
constexpr std::string_view kJsonEnd = "}\n";
constexpr std::string_view kParameter = "<parameter=";
constexpr std::string_view kParameterEnd = "</parameter>\n";
constexpr std::string_view kFunctionEnd = "</function>\n";
constexpr std::pair<std::string_view, std::string_view> kPythonWords[] = {
    {"True", "true"}, {"False", "false"}, {"None", "null"}};

bool is_one_of(uint8_t byte, std::string_view bytes) {
  return bytes.find(static_cast<char>(byte)) != std::string_view::npos;
}

// A byte of bare text, to the open string.
bool push_escaped(Position& json, uint8_t byte) {
  constexpr std::string_view kHex = "0123456789abcdef";
  if (byte >= ' ' && byte != '"' && byte != '\\') return json.push(byte);
  return json.push("\\u00") && json.push(kHex[byte / 16]) && json.push(kHex[byte % 16]);
}

// For a byte with which the model is likely to mean a tag, where none can come: the string would swallow the rest of
// the call. So it is taken only as part of a listed value, or if the schema leaves no other way.
bool push_if_needed(Position& json, uint8_t byte) {
  if (Position listed = json; listed.keep_literals() && push_escaped(listed, byte)) {
    json = std::move(listed);
    return true;
  }
  if (Position(json).push('"')) return false;
  for (int other = 0; other < 256; ++other) {
    if (Position tried = json; !is_one_of(other, "<>/\n") && push_escaped(tried, other)) return false;
  }
  return push_escaped(json, byte);
}

}  // namespace

bool CallPosition::Way::has_open_string() const {
  return awaited.empty() && slip != Slip::kBracket && !json.open_string().empty();
}

bool CallPosition::push(uint8_t byte) {
  ++length_;
  just_ended_.reset();
  if (!has_tool_) return push_to_start(byte);
  if (is_free()) return true;
  Ways next;
  for (Way& way : ways_) {
    if (way.awaited.empty()) {
      advance(std::move(way), byte, next);
      continue;
    }
    if (static_cast<uint8_t>(way.awaited[0]) != byte) continue;
    way.awaited.remove_prefix(1);
    next.push_back(std::move(way));
  }
  ways_ = std::move(next);
  end_argument();
  return !ways_.empty();
}

// Drops the other readings of a value, once one of them has come to its end.
void CallPosition::end_argument() {
  const auto is_at_end = [](const Way& way) { return way.stage == Stage::kBetween && way.awaited.empty(); };
  if (std::ranges::count(ways_, Stage::kText, &Way::stage) > 0) {
    std::erase_if(ways_, [&](const Way& way) { return way.is_quoted && is_at_end(way); });
  }
  if (const auto ended = std::ranges::find_if(ways_, is_at_end); ended != ways_.end()) {
    const Way way = std::move(*ended);
    just_ended_ = way.argument;
    ways_.clear();
    return begin_argument(way, ",\"", ways_);
  }
  const auto has_next_key = [](const Way& way) { return way.unended && way.stage == Stage::kValueStart; };
  if (const auto begun = std::ranges::find_if(ways_, has_next_key); begun != ways_.end()) {
    just_ended_ = begun->unended;
    const size_t key = begun->argument.key.begin;
    std::erase_if(ways_, [key](const Way& way) { return way.argument.key.begin != key; });
    for (Way& way : ways_) way.unended.reset();
  }
}

bool CallPosition::push_to_start(uint8_t byte) {
  const auto own_byte = [&](const StrictTools::Tool& tool) { return static_cast<uint8_t>(tool.start[length_ - 1]); };
  candidates_ = {std::ranges::lower_bound(candidates_, byte, {}, own_byte),
                 std::ranges::upper_bound(candidates_, byte, {}, own_byte)};
  if (candidates_.empty()) return false;
  has_tool_ = candidates_[0].start.size() == length_;
  const std::optional<core::grammar::Grammar>& arguments = candidates_[0].arguments;
  if (!has_tool_ || !arguments) return true;
  Way way{Position(*arguments), kJsonArguments, Stage::kDocument};
  if (dialect_->has_bare_values) {
    way.json.push('{');
    begin_argument(way, "\"", ways_);
  } else {
    ways_.push_back(std::move(way));
  }
  return true;
}

void CallPosition::begin_argument(const Way& way, std::string_view separator, Ways& next) const {
  if (Position json = way.json; json.push(separator)) {
    next.push_back({std::move(json), kParameter, Stage::kKey, {{length_ + kParameter.size(), 0}, {}, false}});
  }
  if (Position json = way.json; json.push('}')) next.push_back({std::move(json), kFunctionEnd, Stage::kWhole});
}

void CallPosition::advance(Way way, uint8_t byte, Ways& next) {
  switch (way.stage) {
    case Stage::kDocument:
      if ((way.json.depth() == 0 && byte != '{') || !way.json.push(byte)) return;
      if (way.json.depth() > 0) break;
      just_ended_ = {{}, {candidates_[0].start.size() + kJsonArguments.size(), length_}, false};
      way = {way.json, kJsonEnd, Stage::kWhole};
      break;
    case Stage::kKey:
      return advance_key(std::move(way), byte, next);
    case Stage::kText:
      return advance_text(std::move(way), byte, next);
    case Stage::kValueStart: {
      way.stage = Stage::kValue;
      const auto* word = std::ranges::find(kPythonWords, byte, [](const auto& pair) { return pair.first[0]; });
      if (word != std::end(kPythonWords)) way.awaited = word->first.substr(1);
      if (is_one_of(byte, "\" \n\t") || !(way.awaited.empty() ? way.json.push(byte) : way.json.push(word->second)))
        return;
      break;
    }
    case Stage::kValue:
      try_end_tag(way, byte, next);
      // What would go on in the object of all the arguments is not this value's.
      if ((way.json.depth() == 1 && is_one_of(byte, ",} \n\t")) || !way.json.push(byte)) return;
      break;
    case Stage::kBetween:
    case Stage::kWhole:
      return;
  }
  next.push_back(std::move(way));
}

void CallPosition::advance_key(Way way, uint8_t byte, Ways& next) const {
  if (Position value = way.json; byte == '>' && value.push("\":")) {
    Argument argument{{way.argument.key.begin, length_ - 1}, {length_ + 1, 0}, false};
    next.push_back({value, "\n", Stage::kValueStart, argument});
    next.back().unended = way.unended;
    argument.is_text = true;
    if (value.push('"')) next.push_back({std::move(value), "\n", Stage::kText, argument, Slip::kLine});
  } else if (is_one_of(byte, "<>\n") ? push_if_needed(way.json, byte) : push_escaped(way.json, byte)) {
    next.push_back(std::move(way));
  }
}

void CallPosition::advance_text(Way way, uint8_t byte, Ways& next) const {
  const bool may_end_here = try_end_tag(way, byte, next);
  if (byte == '\n' && may_end_here) try_without_end_tag(way, next);
  way.quotes.push(static_cast<char>(byte));
  const bool slips = way.slip == Slip::kBracket && byte == '/';
  if (!(slips ? push_if_needed(way.json, byte) : push_escaped(way.json, byte))) return;
  const bool opens_tag = way.slip == Slip::kLine && byte == '<' && !may_end_here;
  way.slip = byte == '\n' ? Slip::kLine : opens_tag ? Slip::kBracket : Slip::kNone;
  next.push_back(std::move(way));
}

// The newline before an end tag may be missing.
bool CallPosition::try_end_tag(const Way& way, uint8_t byte, Ways& next) const {
  if (byte != '\n' && byte != '<') return false;
  Way ending{way.json, kParameterEnd.substr(byte == '<' ? 1 : 0), Stage::kBetween, way.argument};
  ending.argument.value.end = length_ - 1;
  ending.is_quoted = way.quotes.awaits_end();
  const bool may = way.argument.is_text ? ending.json.push('"') : ending.json.depth() == 1 && ending.json.end_value();
  if (may) next.push_back(std::move(ending));
  return may;
}

void CallPosition::try_without_end_tag(const Way& way, Ways& next) const {
  if (way.quotes.awaits_end() || way.quotes.follows_head()) return;
  Way ended{way.json, {}, Stage::kBetween, way.argument};
  ended.json.push('"');
  ended.argument.value.end = length_ - 1;
  ended.argument.lacks_end_tag = true;
  const size_t first = next.size();
  begin_argument(ended, ",\"", next);
  for (size_t i = first; i < next.size(); ++i) next[i].unended = ended.argument;
}

bool CallPosition::may_end() const { return std::ranges::any_of(ways_, &Way::is_whole); }

std::optional<Argument> CallPosition::unended() const {
  const auto whole = std::ranges::find_if(ways_, &Way::is_whole);
  return whole != ways_.end() ? whole->unended : std::nullopt;
}

// A plain token has no newline or angle bracket, so it goes on in a key or in bare text as it would in a JSON string.
std::vector<core::grammar::Reading> CallPosition::open_string() const {
  std::vector<core::grammar::Reading> readings;
  for (const Way& way : ways_) {
    if (way.has_open_string()) std::ranges::copy(way.json.open_string(), std::back_inserter(readings));
  }
  return readings;
}

bool CallPosition::keep_literals() {
  Ways kept;
  for (Way& way : ways_) {
    if (!way.has_open_string() || way.json.keep_literals()) kept.push_back(std::move(way));
  }
  ways_ = std::move(kept);
  return !ways_.empty();
}

uint64_t CallPosition::key(uint32_t horizon) const {
  uint64_t key = mix_in(std::hash<std::string>()(candidates_[0].name), has_tool_ ? SIZE_MAX : length_);
  for (const Way& way : ways_) {
    key = mix_in(mix_in(key, way.json.key(horizon)), static_cast<uint8_t>(way.stage));
    key = mix_in(mix_in(key, static_cast<uint8_t>(way.slip)), std::hash<std::string_view>()(way.awaited));
    key = mix_in(mix_in(key, way.quotes.key()), (way.is_quoted ? 2 : 0) + (way.unended ? 1 : 0));
  }
  return key;
}

}  // namespace tf::host
