#include "host/generation/reply_terms.h"

#include <utility>

#include "core/util/wire.h"
#include "host/generation/guides/tool_use.h"

namespace json = boost::json;

// Not as text, whose numbers would not come back bit for bit.
template <>
struct tf::core::wire::Codec<json::value> {
  static void put(Writer& out, const json::value& value) {
    out.put(value.kind());
    if (value.is_bool()) out.put(value.get_bool());
    if (value.is_int64()) out.put(value.get_int64());
    if (value.is_uint64()) out.put(value.get_uint64());
    if (value.is_double()) out.put(value.get_double());
    if (value.is_string()) out.put(std::string_view(value.get_string()));
    if (const json::array* array = value.if_array()) {
      out.put(array->size());
      for (const json::value& element : *array) put(out, element);
    }
    if (const json::object* object = value.if_object()) {
      out.put(object->size());
      for (const auto& member : *object) {
        out.put(std::string_view(member.key()));
        put(out, member.value());
      }
    }
  }

  static void get(Reader& in, json::value& value) {
    const auto kind = in.next<json::kind>();
    if (kind == json::kind::bool_) value = in.next<bool>();
    if (kind == json::kind::int64) value = in.next<int64_t>();
    if (kind == json::kind::uint64) value = in.next<uint64_t>();
    if (kind == json::kind::double_) value = in.next<double>();
    if (kind == json::kind::string) value.emplace_string() = in.next<std::string_view>();
    if (kind == json::kind::array) {
      // Not resize(), which for no elements writes to the empty table that all threads share.
      json::array& array = value.emplace_array();
      for (size_t count = in.get_count(); count > 0; --count) get(in, array.emplace_back(nullptr));
    }
    if (kind == json::kind::object) {
      json::object& object = value.emplace_object();
      for (size_t count = in.get_count(); count > 0; --count) get(in, object[in.next<std::string_view>()]);
    }
  }
};

namespace tf::host {
namespace {

std::optional<ReasoningMarks> find_marks(const core::LanguageModel& model) {
  const core::PlanReport report = model.plan().report;
  const auto open = model.tokenizer().find_token(report.property(TF_PROPERTY_REASONING_OPEN));
  const auto close = model.tokenizer().find_token(report.property(TF_PROPERTY_REASONING_CLOSE));
  if (!open || !close) return std::nullopt;
  return ReasoningMarks{*open, *close};
}

}  // namespace

ReplyTerms::ReplyTerms(const core::LanguageModel& model, const Guides& guides, const GenerationRequest& request)
    : model_(model), guides_(guides), asked_{request.steering, request.tool_choice, std::nullopt, request.stop} {
  if (const auto* chat = std::get_if<Conversation>(&request.prompt)) asked_.tools.emplace(chat->tools);
  const std::vector<std::string>& own_stops = model.defaults().stop_strings;
  if (!request.ignore_eos) asked_.stops.insert(asked_.stops.end(), own_stops.begin(), own_stops.end());
  compile();
}

ReplyTerms::ReplyTerms(const core::LanguageModel& model, const Guides& guides, std::string_view encoded)
    : model_(model), guides_(guides) {
  core::wire::Reader(encoded).get(asked_.steering, asked_.tool_choice, asked_.tools, asked_.stops);
  compile();
}

std::string ReplyTerms::encode() const {
  core::wire::Writer out;
  out.put(asked_.steering, asked_.tool_choice, asked_.tools, asked_.stops);
  return out.take().bytes;
}

void ReplyTerms::compile() {
  GenerationRequest request;
  if (asked_.tools) std::get<Conversation>(request.prompt).tools = asked_.tools->get_array();
  request.steering = asked_.steering;
  request.tool_choice = asked_.tool_choice;
  calls_ = steer_calls(model_, request);
  steering_ = std::move(request.steering);
  format_ = guides_.for_format(steering_);
}

ReplyTerms::Bound ReplyTerms::bind(std::span<const int32_t> prompt) const {
  const std::optional<ReasoningMarks> marks = asked_.tools ? find_marks(model_) : std::nullopt;
  std::shared_ptr<const core::Guide> guide = guides_.for_reply(steering_, format_, marks, prompt);
  if (calls_ && calls_->strict) guide = guides_.with_strict_calls(*calls_, marks, prompt, std::move(guide));
  ReplyParser parser(model_.tokenizer(), marks, prompt, asked_.stops, calls_);
  parser.set_ends(steering_.stop_tokens, steering_.min_tokens);
  return {guides_.with_min_tokens(steering_, std::move(guide)), std::move(parser),
          !asked_.stops.empty() || !steering_.stop_tokens.empty() || (calls_ && calls_->only_one)};
}

}  // namespace tf::host
