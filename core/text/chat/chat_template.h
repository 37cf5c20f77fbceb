#pragma once

#include <boost/json/fwd.hpp>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "core/text/marked_text.h"

namespace tf::jinja {
class Template;
}

namespace tf::core {

// Turns a conversation into a prompt, as transformers' apply_chat_template does. Cheap to copy.
class ChatTemplate {
 public:
  // From a variable's name to its text, such as "eos_token" to "</s>".
  using SpecialTokens = std::map<std::string, std::string>;

  // Throws InputError, with the line, for a syntax error or a construct that the engine lacks.
  explicit ChatTemplate(std::string_view source, SpecialTokens special_tokens = {});

  // All text in `messages`, `tools` and `kwargs` comes out marked as the user's, except a message's role when it is a
  // standard one, from which some templates spell control tokens. No tools reach the template as None, and each of
  // `kwargs` as a variable. A tool call's `arguments` should already be an object, not JSON text.
  // Throws InputError when the template fails or refuses the conversation. Any thread may call it.
  MarkedText render(const boost::json::array& messages, const boost::json::array& tools,
                    const boost::json::object& kwargs, bool add_generation_prompt) const;

  const std::string& source() const { return *source_; }
  const SpecialTokens& special_tokens() const { return special_tokens_; }

  // A checkpoint's second template, for conversations with tools.
  void set_tool_use_source(std::string_view source);
  // The marks around the model's reasoning. The template cannot find them in an assistant's text, where they are only
  // mentioned: templates cut a past answer at them. So reasoning must come as `reasoning_content`.
  void set_reasoning_marks(std::vector<std::string> marks) { reasoning_marks_ = std::move(marks); }

 private:
  std::shared_ptr<const std::string> source_;
  std::shared_ptr<const jinja::Template> default_;
  std::shared_ptr<const jinja::Template> tool_use_;  // may be null
  SpecialTokens special_tokens_;
  std::vector<std::string> reasoning_marks_;
};

// Gives the contents of a checkpoint's file, such as "tokenizer_config.json", or nothing if it has no such file.
using DocumentReader = std::function<std::optional<std::string>(const std::string& name)>;

// The checkpoint's template, or `override_source` in its place, with the checkpoint's special tokens; nothing if there
// is neither. Throws InputError, naming the file, if one is malformed.
std::optional<ChatTemplate> find_chat_template(const DocumentReader& read,
                                               const std::optional<std::string>& override_source = std::nullopt);

}  // namespace tf::core
