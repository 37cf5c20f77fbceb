#include "host/cli/foreign_words.h"

#include <fmt/core.h>

#include <algorithm>
#include <string_view>

#include "core/util/ascii.h"

namespace tf::host {
namespace {

struct Advice {
  std::string_view words;  // parted by spaces
  std::string_view instead;
};

constexpr Advice kCommands[] = {
    {"run complete", "use `tf-host chat --model MODEL`"},
    {"start server", "use `tf-host serve`"},
    {"download", "use `tf-host pull OWNER/NAME`"},
    {"show", "use `tf-host plan --model MODEL`"},
    {"list ls ps", "a running server lists its models at /v1/models"},
    {"bench", "use the program tf-bench"},
    {"version", "use --version"},
};

constexpr Advice kFlags[] = {
    {"--max-model-len --ctx-size --context-length --n-ctx --num-ctx", "use --context"},
    {"--served-model-name --alias -a", "use --name"},
    {"-ngl --n-gpu-layers --gpu-layers --device -dev", "use --target cuda or --target cpu; a model is never split"},
    {"-hf -hfr --hf-repo --model-path --model-id", "use --model, which takes a path or OWNER/NAME[:QUANT]"},
    {"--revision -hff --hf-file", "use --model OWNER/NAME[@REVISION][:QUANT]"},
    {"--mmproj -mm", "leave it out, as only a checkpoint's own vision tower is used"},
    {"-cnv --conversation -i --interactive", "use `tf-host chat`"},
    {"--repeat-penalty", "leave it out, and send `repetition_penalty` in a request"},
    {"-np --max-num-seqs --max-running-requests", "use --parallel"},
    {"-n --n-predict --predict", "use --max-tokens"},
    {"--temp", "use --temperature"},
    {"-sys --system-prompt", "use `chat --system`"},
    {"-p --prompt", "use `chat PROMPT` for a prompt, or --port for a port"},
    {"-md --model-draft --speculative-model --speculative-config", "use --drafter"},
    {"--chat-template-file", "use --chat-template"},
    {"--reasoning-budget", "use --thinking-budget or --no-thinking"},
    {"--allowed-origins", "use --cors"},
    {"--uds", "use --socket"},
    {"--limit-mm-per-prompt", "use --vision-max-images and --vision-max-videos"},
    {"--no-enable-prefix-caching", "use --prompt-cache-gib 0"},
    {"--gpu-memory-utilization --mem-fraction-static",
     "memory follows from --context, --parallel and --prompt-cache-gib"},
    {"-tp --tensor-parallel-size --tp-size -ts --tensor-split", "leave it out, as a server uses one GPU"},
    {"--dtype --quantization -ctk -ctv --cache-type-k --cache-type-v --kv-cache-dtype",
     "leave it out, as weights keep the checkpoint's format and the KV cache is bf16"},
    {"--jinja -fa --flash-attn -cb --cont-batching --metrics --enable-prefix-caching --enable-auto-tool-choice "
     "--tool-call-parser --reasoning-parser --trust-remote-code",
     "leave it out, as it is not needed"},
};

std::string advise(std::span<const Advice> table, std::string_view kind, std::string_view word) {
  for (const Advice& advice : table) {
    for (std::string_view rest = advice.words; !rest.empty();) {
      if (core::take_until(rest, ' ') != word) continue;
      return fmt::format("{} is another server's {}: {}", word, kind, advice.instead);
    }
  }
  return {};
}

}  // namespace

std::string advise_on_foreign_words(std::span<const std::string> words) {
  if (words.empty()) return {};
  if (std::string advice = advise(kCommands, "command", words.front()); !advice.empty()) return advice;
  // vLLM's `serve MODEL`. No subcommand has a slash or a dot.
  if (!words.front().starts_with('-') && words.front().find_first_of("/.") != std::string::npos) {
    return fmt::format("to serve a model, use --model {}", words.front());
  }
  for (const std::string& word : words) {
    if (word == "--") break;
    std::string flag = word.substr(0, word.find('='));
    std::ranges::replace(flag, '_', '-');
    if (std::string advice = advise(kFlags, "flag", flag); !advice.empty()) return advice;
  }
  return {};
}

}  // namespace tf::host
