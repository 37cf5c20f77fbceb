#include <fmt/core.h>

#include <array>
#include <string>
#include <utility>

#include "host/verify/replies.h"
#include "host/verify/sections.h"

namespace tf::host::verification {
namespace {

constexpr uint32_t kReplyTokens = 128;
constexpr uint32_t kFixedDepth = 3;

// Drafts are accepted more often in code than in prose.
constexpr std::array<std::pair<const char*, const char*>, 2> kTasks = {{
    {"prose", "Write a long story about a lighthouse keeper who finds a map."},
    {"code", "Write a Python class for a bank account, with deposits, withdrawals, a history and unit tests."},
}};

// The first token comes with the prompt.
double tokens_per_second(const core::Finish& finish) {
  return static_cast<double>(finish.tokens.size() - 1) / finish.decode_seconds;
}

std::string describe_drafts(const core::Finish& finish) {
  return fmt::format("{:.1f} tokens/s, {} of {} accepted, {:.2f} tokens a round", tokens_per_second(finish),
                     finish.accepted, finish.drafted, static_cast<double>(finish.tokens.size()) / finish.rounds);
}

}  // namespace

void measure_speed(Report& report, core::LanguageEngine& engine, std::span<const int32_t> passage) {
  const core::Finish reading = run_alone(engine, plain_request({passage.begin(), passage.end()}, 1));
  report.note("prompt", fmt::format("{:.0f} tokens/s over {} tokens", reading.prompt_tokens / reading.prefill_seconds,
                                    reading.prompt_tokens));
  for (const auto& [name, task] : kTasks) {
    core::LaneRequest request = plain_request(encode_question(engine.model(), task), kReplyTokens);
    request.ignore_eos = true;
    report.note(fmt::format("{}, plain", name),
                fmt::format("{:.1f} tokens/s", tokens_per_second(run_alone(engine, request))));
    request.allow_drafts = true;
    report.note(fmt::format("{}, drafted", name), describe_drafts(run_alone(engine, request)));
    if (!engine.plan().drafter) continue;
    // Left to itself, drafting backs off where it does not pay, which hides how often the drafter is right.
    request.draft_depth = kFixedDepth;
    report.note(fmt::format("{}, {} deep", name, kFixedDepth), describe_drafts(run_alone(engine, request)));
  }
}

}  // namespace tf::host::verification
