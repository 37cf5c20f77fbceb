#include <fmt/core.h>

#include <array>
#include <utility>

#include "host/verify/replies.h"
#include "host/verify/sections.h"

namespace tf::host::verification {
namespace {

constexpr uint32_t kReplyTokens = 128;

// Drafts are accepted more often in code than in prose.
constexpr std::array<std::pair<const char*, const char*>, 2> kTasks = {{
    {"prose", "Write a long story about a lighthouse keeper who finds a map."},
    {"code", "Write a Python class for a bank account, with deposits, withdrawals, a history and unit tests."},
}};

// The first token comes with the prompt.
double tokens_per_second(const core::Finish& finish) {
  return static_cast<double>(finish.tokens.size() - 1) / finish.decode_seconds;
}

}  // namespace

void measure_speed(Report& report, core::LanguageModel& model, std::span<const int32_t> passage) {
  const core::Finish reading = run_alone(model, plain_request({passage.begin(), passage.end()}, 1));
  report.note("prompt", fmt::format("{:.0f} tokens/s over {} tokens", reading.prompt_tokens / reading.prefill_seconds,
                                    reading.prompt_tokens));
  for (const auto& [name, task] : kTasks) {
    core::Request request = plain_request(encode_question(model, task), kReplyTokens);
    request.ignore_eos = true;
    const core::Finish plain = run_alone(model, request);
    request.allow_drafts = true;
    const core::Finish drafted = run_alone(model, request);
    report.note(name, fmt::format("{:.1f} tokens/s plain, {:.1f} with drafts: {} of {} accepted, {:.2f} tokens a round",
                                  tokens_per_second(plain), tokens_per_second(drafted), drafted.accepted,
                                  drafted.drafted, static_cast<double>(drafted.tokens.size()) / drafted.rounds));
  }
}

}  // namespace tf::host::verification
