// build: host/api/anthropic_request.cpp host/api/openai_request.cpp host/api/responses_request.cpp
// build: host/api/common_fields.cpp host/api/fields.cpp host/api/history.cpp host/api/json_text.cpp
// build: host/api/toolbox.cpp core/media/data_url.cpp core/media/format.cpp core/text/utf8.cpp
// build: host/generation/tools/call_dialect.cpp host/generation/tools/*_call.cpp host/generation/tools/tags.cpp
// build: host/generation/tools/literals.cpp host/generation/tools/signatures.cpp
// build: tests/fuzz/support/boost_json.cpp tests/fuzz/support/no_log.cpp -lutf8proc -lfmt
//
// The input is a request's body, in any dialect.
#include "host/api/anthropic.h"
#include "host/api/json_text.h"
#include "host/api/openai_reply.h"
#include "host/api/openai_request.h"
#include "host/api/responses.h"
#include "tests/fuzz/fuzz.h"

// No reply is written, so the server need not be linked.
namespace tf::host {
std::shared_ptr<ReplyWriter> make_anthropic_writer(Outlet, AnthropicStyle) { std::abort(); }
std::shared_ptr<ReplyWriter> make_openai_writer(Outlet, OpenAiStyle) { std::abort(); }
std::shared_ptr<ReplyWriter> make_responses_writer(Outlet, ResponsesStyle) { std::abort(); }
}  // namespace tf::host

namespace {

using namespace tf::host;
namespace json = boost::json;

// What reads a conversation's attachments finds them by counting its parts.
void check(const Conversation& chat) {
  size_t media = 0;
  size_t files = 0;
  for (const json::value& message : chat.messages) {
    if (message.at("content").is_string()) continue;
    for (const json::value& part : message.at("content").as_array()) {
      if (part.at("type") != "text") ++(part.at("type") == "file" ? files : media);
    }
  }
  require(media == chat.media.size() && files == chat.files.size());
  require(!chat.fresh_message || chat.messages.at(*chat.fresh_message).at("role") == "user");
}

ApiCall read_unstored_response(const Field& body) { return read_response(body, nullptr); }

}  // namespace

void fuzz(std::string_view input) {
  const json::value body = parse_json(input, "the body");
  for (const auto read : {read_chat_completion, read_completion, read_anthropic_message, read_unstored_response}) {
    try {
      const ApiCall call = read(Field(body));
      if (const auto* chat = std::get_if<Conversation>(&call.request.prompt)) check(*chat);
    } catch (const tf::core::InputError&) {
      continue;
    }
  }
}
