#include "host/api/tokenizer_info.h"

#include "core/text/chat/chat_template.h"

namespace tf::host {

boost::json::object describe_tokenizer(const Generator& generator) {
  const auto& model = generator.model();
  const core::Tokenizer& tokenizer = model.tokenizer();
  const auto first_of = [&](const std::vector<int32_t>& tokens) {
    if (tokens.empty() || tokens.front() >= tokenizer.vocab_size()) return boost::json::value();
    return boost::json::value(tokenizer.token_bytes(tokens.front()));
  };
  // These serve a checkpoint that names none, or has no chat template.
  boost::json::object info{{"bos_token", first_of(tokenizer.encode(std::string_view(), core::Framing::kPostProcessor))},
                           {"eos_token", first_of(model.eos_tokens())},
                           {"pad_token", nullptr},
                           {"chat_template", nullptr},
                           {"model_max_length", model.context()}};
  if (!model.has_chat_template()) return info;
  for (const auto& [name, text] : model.chat_template().special_tokens()) info[name] = text;
  info["chat_template"] = model.chat_template().source();
  return info;
}

}  // namespace tf::host
