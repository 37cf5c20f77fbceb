// Drafted = plain, resumed = fresh and concurrent = solo: each changes one thing about one request.
#include <fmt/core.h>

#include <algorithm>
#include <functional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "host/verify/replies.h"
#include "host/verify/sections.h"

namespace tf::host::verification {
namespace {

constexpr uint32_t kReplyTokens = 32;
constexpr uint32_t kDraftDepth = 3;
constexpr size_t kPromptTokens = 280;
constexpr size_t kRepeatedTokens = 20;
constexpr size_t kCachedTokens = 200;
constexpr size_t kNeighbours = 3;

struct Reply {
  core::Finish finish;
  std::vector<size_t> logit_hashes;  // of each token's row
};

std::vector<int32_t> copied(std::span<const int32_t> tokens) { return {tokens.begin(), tokens.end()}; }

Reply run_hashed(core::LanguageEngine& engine, core::LaneRequest request,
                 std::vector<core::LaneRequest> neighbours = {}) {
  Reply reply;
  request.on_logits = [&reply](std::span<const float> logits) {
    const std::string_view bytes(reinterpret_cast<const char*>(logits.data()), logits.size_bytes());
    reply.logit_hashes.push_back(std::hash<std::string_view>()(bytes));
  };
  neighbours.insert(neighbours.begin(), std::move(request));
  reply.finish = run_together(engine, std::move(neighbours)).front();
  return reply;
}

template <typename Value>
size_t common_length(const std::vector<Value>& one, const std::vector<Value>& other) {
  return std::ranges::mismatch(one, other).in1 - one.begin();
}

class Promises {
 public:
  Promises(Report& report, core::LanguageEngine& engine, core::LaneRequest request, std::string manner)
      : report_(report),
        engine_(engine),
        request_(std::move(request)),
        manner_(std::move(manner)),
        plain_(run_hashed(engine, request_)) {}

  void check_drafted() {
    core::LaneRequest request = request_;
    request.allow_drafts = true;
    request.draft_depth = kDraftDepth;
    const Reply reply = run_hashed(engine_, std::move(request));
    judge("drafted = plain", reply, reply.finish.drafted > 0,
          fmt::format("{} drafted, {} accepted", reply.finish.drafted, reply.finish.accepted));
  }

  void check_resumed() {
    core::LaneRequest request = request_;
    request.use_cache = true;
    const Reply reply = run_hashed(engine_, std::move(request));
    judge("resumed = fresh", reply, reply.finish.cached_tokens > 0,
          fmt::format("{} of {} prompt tokens cached", reply.finish.cached_tokens, reply.finish.prompt_tokens));
  }

  void check_concurrent() {
    std::vector<core::LaneRequest> neighbours;
    for (size_t i = 1; i <= kNeighbours; ++i) {
      const std::span<const int32_t> prompt = std::span(request_.prompt).subspan(50 * i, 7 * i);
      neighbours.push_back(plain_request(copied(prompt), kReplyTokens));
      neighbours.back().ignore_eos = true;
    }
    const uint64_t rounds_before = engine_.status().rounds;
    const Reply reply = run_hashed(engine_, request_, std::move(neighbours));
    const uint64_t rounds = engine_.status().rounds - rounds_before;
    judge("concurrent = solo", reply, rounds < (1 + kNeighbours) * kReplyTokens,
          fmt::format("{} replies of {} tokens in {} rounds", 1 + kNeighbours, kReplyTokens, rounds));
  }

 private:
  // `exercised`: whether what the promise is about took place.
  void judge(const char* promise, const Reply& reply, bool exercised, const std::string& circumstances) {
    const std::string text = fmt::format("{}, {}", manner_, circumstances);
    const size_t same_logits = common_length(reply.logit_hashes, plain_.logit_hashes);
    const size_t same_tokens = common_length(reply.finish.tokens, plain_.finish.tokens);
    if (std::min(same_logits, same_tokens) < kReplyTokens) {
      report_.check(promise, false,
                    fmt::format("{}; of {} tokens the first {} are the same, and the first {} have the same logits",
                                text, kReplyTokens, same_tokens, same_logits));
    } else if (exercised) {
      report_.check(promise, true, text);
    } else {
      report_.untested(promise, text);
    }
  }

  Report& report_;
  core::LanguageEngine& engine_;
  core::LaneRequest request_;
  std::string manner_;
  Reply plain_;
};

}  // namespace

void check_promises(Report& report, core::LanguageEngine& engine, std::span<const int32_t> passage) {
  // The prompt ends by starting over, so that even a model with no drafter has something to copy.
  core::LaneRequest request = plain_request(copied(passage.first(kPromptTokens)), kReplyTokens);
  request.prompt.insert(request.prompt.end(), passage.begin(), passage.begin() + kRepeatedTokens);
  request.ignore_eos = true;

  // The greedy request resumes from this one, in mid-prompt, and the sampled one from the greedy one.
  core::LaneRequest earlier = plain_request(copied(passage.first(kCachedTokens)), 1);
  earlier.use_cache = true;
  run_alone(engine, earlier);

  for (const bool greedy : {true, false}) {
    request.sampling = {.temperature = greedy ? 0.0F : 1.0F, .top_p = 0.95F, .seed = 1};
    Promises promises(report, engine, request, greedy ? "greedy" : "sampled");
    promises.check_drafted();
    promises.check_resumed();
    promises.check_concurrent();
  }
}

}  // namespace tf::host::verification
