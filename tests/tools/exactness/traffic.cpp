#include "tests/tools/exactness/traffic.h"

#include <fmt/core.h>
#include <xxhash.h>

#include <algorithm>
#include <stdexcept>
#include <utility>

namespace tf::testing {
namespace {

constexpr size_t kLongestScoredPrompt = 700;

uint64_t hash_row(std::span<const float> logits) { return XXH3_64bits(logits.data(), logits.size_bytes()); }

uint64_t hash_logprobs(const core::Logprobs& given) {
  return XXH3_64bits_withSeed(given.top.data(), std::span(given.top).size_bytes(),
                              XXH3_64bits(&given.chosen, sizeof(given.chosen)));
}

auto compare_logprobs(const std::vector<uint64_t>& hashes, const char* whose, uint64_t& count) {
  return [&hashes, whose, &count, row = size_t{0}](const core::Logprobs& given) mutable {
    if (hash_logprobs(given) != hashes.at(row++)) {
      throw std::runtime_error(fmt::format("the logprobs of the {}'s token {} differ", whose, row));
    }
    ++count;
  };
}

core::LaneRequest plain_request(const Case& test, size_t reply_tokens) {
  core::LaneRequest request;
  request.prompt = test.prompt;
  request.sampling = test.sampling;
  request.max_tokens = reply_tokens;
  request.top_logprobs = core::kMaxTopLogprobs;
  return request;
}

void require_success(const core::Stream& stream) {
  const core::Finish& finish = stream.finish;
  if (finish.reason != core::FinishReason::kFailed) return;
  throw std::runtime_error(fmt::format(
      "{} (prompt of {} tokens, {} cached; temperature {}; lane {}, {}; round {}, {} drafted, {} accepted)",
      finish.error, finish.prompt_tokens, finish.cached_tokens, stream.request.sampling.temperature, stream.lane,
      stream.was_evicted ? "replayed" : "never evicted", finish.rounds, finish.drafted, finish.accepted));
}

// Room for the longest case and about one more.
uint64_t tight_pool(std::span<const Case> cases, uint32_t page_tokens, Dice& dice) {
  uint64_t longest = 0;
  for (const Case& test : cases) longest = std::max(longest, test.prompt.size() + test.reply.size());
  return longest + uint64_t{page_tokens} * dice.between(1, 4);
}

}  // namespace

Case Traffic::make_case(std::vector<int32_t> prompt, uint32_t trunk_tokens, uint32_t reply_tokens) {
  Case test{std::move(prompt), trunk_tokens, {.seed = ++seeds_}, {}, {}, {}, {}};
  if (seeds_ % 3 == 0) test.sampling.temperature = 0;
  if (dice_.one_in(2)) test.sampling.top_p = 0.95F;
  if (dice_.one_in(3)) test.sampling.top_k = 20;

  core::LaneRequest request = plain_request(test, reply_tokens);
  request.on_logits = [&](std::span<const float> logits) { test.row_hashes.push_back(hash_row(logits)); };
  request.on_logprobs = [&](const core::Logprobs& given) { test.logprob_hashes.push_back(hash_logprobs(given)); };
  if (test.prompt.size() <= kLongestScoredPrompt && dice_.one_in(2)) {
    request.on_prompt_logprobs = [&](const core::Logprobs& given) {
      test.prompt_logprob_hashes.push_back(hash_logprobs(given));
    };
  }
  core::Batcher solo(instance_, {}, nullptr);
  solo.add(std::make_unique<core::Stream>(std::move(request)));
  while (!solo.idle()) solo.step();
  const std::unique_ptr<core::Stream> stream = std::move(solo.take_finished().front());
  require_success(*stream);
  coverage_.prompt_rows += test.prompt.size() - 1;
  test.reply = stream->finish.tokens;
  drafter_.learn(test.sampling.seed, stream->tokens);
  return test;
}

void Traffic::run(std::span<const Case> cases, uint32_t repeats, bool tight, core::PromptCache& cache) {
  std::vector<const Case*> arrivals;
  for (size_t i = 0; i < repeats * cases.size(); ++i) {
    arrivals.insert(arrivals.begin() + dice_.between(0, i), &cases[i % cases.size()]);
  }
  const uint32_t page_tokens = instance_.plan().page_tokens;
  drafter_.start_afresh();
  core::Batcher batcher(instance_, {}, &drafter_, &cache,
                        tight && page_tokens > 0 ? std::optional(tight_pool(cases, page_tokens, dice_)) : std::nullopt);
  for (const Case* test : arrivals) {
    // A cancelled request is an extra, so that every case is still run to its end.
    core::RequestHandle doomed;
    if (dice_.one_in(4)) {
      std::unique_ptr<core::Stream> extra = make_stream(*test);
      doomed = core::RequestHandle(extra->cancelled);
      batcher.add(std::move(extra));
    }
    batcher.add(make_stream(*test));
    for (uint32_t steps = dice_.one_in(2) ? 0 : dice_.between(1, 4); steps > 0; --steps) step(batcher);
    doomed.cancel();
  }
  drain(batcher);
}

void Traffic::run_together(std::span<const Case> cases, uint32_t count, bool with_drafts, core::PromptCache& cache) {
  drafter_.start_afresh();
  core::Batcher batcher(instance_, {}, with_drafts ? &drafter_ : nullptr, &cache);
  for (uint32_t i = 0; i < count; ++i) batcher.add(make_stream(cases[i % cases.size()]));
  const uint64_t hits_before = coverage_.cache_hits;
  drain(batcher);
  coverage_.shared_prefixes += coverage_.cache_hits - hits_before;
}

void Traffic::run_turns(const Case& first, const Case& second, core::PromptCache& cache) {
  drafter_.start_afresh();
  core::Batcher batcher(instance_, {}, &drafter_, &cache);
  std::unique_ptr<core::Stream> stream = make_stream(first);
  stream->request.next_prompt = [](std::span<const int32_t> tokens) {
    return std::vector(tokens.begin(), tokens.end());
  };
  batcher.add(std::move(stream));
  while (!batcher.idle()) step(batcher);
  while (batcher.has_idle_work()) batcher.do_idle_work();

  stream = make_stream(second);
  stream->request.on_prompt_logprobs = nullptr;  // or it could not resume
  stream->request.on_finish = [&](const core::Finish& finish) {
    if (finish.cached_tokens > first.prompt.size()) ++coverage_.reread_hits;
  };
  batcher.add(std::move(stream));
  drain(batcher);
}

std::unique_ptr<core::Stream> Traffic::make_stream(const Case& test) {
  core::LaneRequest request = plain_request(test, test.reply.size());
  request.allow_drafts = !dice_.one_in(8);
  request.shared = {.next_turn = dice_.between(0, test.prompt.size()), .edit = test.trunk_tokens};
  request.on_logits = [this, &test, row = size_t{0}](std::span<const float> logits) mutable {
    if (hash_row(logits) != test.row_hashes.at(row)) {
      throw std::runtime_error(
          fmt::format("the logits of the row at position {} differ", test.prompt.size() - 1 + row));
    }
    ++row;
    ++coverage_.rows;
  };
  if (dice_.one_in(3)) request.on_logprobs = compare_logprobs(test.logprob_hashes, "reply", coverage_.logprobs);
  if (!test.prompt_logprob_hashes.empty() && dice_.one_in(4)) {
    request.on_prompt_logprobs = compare_logprobs(test.prompt_logprob_hashes, "prompt", coverage_.prompt_logprobs);
  }
  request.on_token = [&test, row = size_t{0}](int32_t token, bool /*is_eos*/) mutable {
    if (token != test.reply.at(row++)) throw std::runtime_error(fmt::format("equal logits drew another token {}", row));
    return true;
  };
  return std::make_unique<core::Stream>(std::move(request));
}

void Traffic::step(core::Batcher& batcher) {
  batcher.step();
  const auto decoding = static_cast<uint32_t>(std::ranges::count_if(batcher.running(), &core::Stream::decodes));
  coverage_.most_lanes = std::max(coverage_.most_lanes, decoding);
  for (const auto& stream : batcher.take_finished()) {
    require_success(*stream);
    if (stream->request.on_finish) stream->request.on_finish(stream->finish);
    ++coverage_.requests;
    const bool had_begun = stream->admission > 0;
    if (stream->finish.reason == core::FinishReason::kCancelled && had_begun) ++coverage_.cancels;
  }
}

void Traffic::drain(core::Batcher& batcher) {
  while (!batcher.idle()) step(batcher);
  core::EngineStatus status;
  batcher.report(status);
  coverage_.prompt_rows += status.prompt_tokens;
  coverage_.lane_evictions += status.evictions;
  coverage_.cache_hits += status.cache.hits;
  coverage_.drafted += status.drafted;
  coverage_.accepted += status.accepted;
}

}  // namespace tf::testing
