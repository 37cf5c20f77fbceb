#include "plugins/qwen/marks.h"

#include <string>

namespace tf::qwen {
namespace {

using sdk::Config;

// All that the checkpoint has, one after another.
std::string chat_templates(const tf_checkpoint& checkpoint) {
  if (const char* own_file = checkpoint.document(&checkpoint, "chat_template.jinja")) return own_file;
  for (const char* file : {"chat_template.json", "tokenizer_config.json"}) {
    const std::optional<Config> document = Config::read(checkpoint, file);
    const std::optional<Config> entry = document ? document->find("chat_template") : std::nullopt;
    if (!entry) continue;
    if (!entry->is_list()) return entry->as_text();
    std::string all;
    for (const Config& named : entry->items()) all += named.text("template");
    return all;
  }
  return {};
}

}  // namespace

std::vector<sdk::Property> marks_of(const tf_checkpoint& checkpoint, Generation generation) {
  const std::string templates = chat_templates(checkpoint);
  const auto mention = [&](const char* text) { return templates.find(text) != std::string::npos; };
  const bool is_xml = mention("<tool_call>") ? mention("<function=") : generation == Generation::k35;
  std::vector<sdk::Property> marks = {{TF_PROPERTY_TOOL_DIALECT, is_xml ? "xml" : "json"}};
  if (generation != Generation::k2 || mention("think>")) {
    marks.insert(marks.end(), {{TF_PROPERTY_REASONING_OPEN, "<think>"}, {TF_PROPERTY_REASONING_CLOSE, "</think>"}});
  }
  return marks;
}

}  // namespace tf::qwen
