#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "core/serving/lanes/batcher.h"
#include "core/serving/lanes/engine.h"
#include "tests/core/support/fake_model.h"

namespace tf::testing {

// A FakeModel that is reached as a plugin's instance would be.
struct FakeEngine {
  FakeEngine(const tf_generate_plan& limits, uint32_t lanes, uint32_t context, uint64_t pool_tokens)
      : plan(limits),
        config{TF_GENERATE_CONFIG_SIZE, lanes, context, pool_tokens, limits.max_pass_rows},
        model(plan, config) {
    checkpoint.host = &model;
    table.create = [](const tf_checkpoint* lent, const tf_device*, const tf_generate_config*, tf_instance** instance,
                      tf_error*) -> tf_status {
      *instance = static_cast<FakeModel*>(lent->host)->start();
      return TF_OK;
    };
    draft_table.create = [](const tf_checkpoint* lent, const tf_checkpoint*, const tf_device*,
                            const tf_generate_config*, tf_instance** instance, tf_error*) -> tf_status {
      *instance = static_cast<FakeModel*>(lent->host)->start();
      return TF_OK;
    };
    table.destroy = [](tf_instance* instance) {
      FakeModel& destroyed = FakeModel::from(instance);
      if (!destroyed.on_model_thread()) destroyed.violations.emplace_back("destroy comes from the model thread");
    };
  }

  std::unique_ptr<core::LanguageInstance> load(uint32_t max_depth = 0) {
    const core::Target target = core::cpu_target(1, "a test");
    return std::make_unique<core::LanguageInstance>(
        core::InstanceSetup{&table, FakeModel::inspect_table(), &checkpoint, plan, config, FakeModel::snapshot_table(),
                            nullptr, max_depth > 0 ? &draft_table : nullptr, nullptr, max_depth,
                            [this] { return now; }},
        std::make_unique<core::DeviceLease>(core::Device::open(target, 0), target, "fake"));
  }

  tf_generate_plan plan;
  tf_generate_config config;
  FakeModel model;
  tf_generate table = FakeModel::generate_table();
  tf_draft draft_table = FakeModel::draft_table();
  tf_checkpoint checkpoint{};
  double now = 0;  // the instance's clock
};

// In blocks of 64 bytes. A fake state takes 8 bytes a token, and 8 more.
inline std::unique_ptr<core::PromptCache> make_cache(FakeEngine& fake, core::LanguageInstance& instance, uint64_t bytes,
                                                     std::optional<core::DiskSetup> disk = std::nullopt) {
  return std::make_unique<core::PromptCache>(
      instance, core::CacheSetup{std::make_shared<core::Device>(core::open_cpu_runtime(), true, bytes),
                                 {false, bytes, 64},
                                 fake.model.lookahead,
                                 std::move(disk)});
}

// A Batcher over a FakeEngine, stepped by hand. Requests go by the order they were added in.
struct Rig : FakeEngine {
  Rig(const tf_generate_plan& limits, uint32_t lanes, uint32_t context, uint64_t pool_tokens,
      std::vector<int32_t> eos_tokens = {}, core::Drafter* drafter = nullptr)
      : FakeEngine(limits, lanes, context, pool_tokens),
        engine{load()},
        batcher(*engine.instance, std::move(eos_tokens), drafter) {}

  // `equip` loads the engine, with what drafter and cache it likes.
  Rig(const tf_generate_plan& limits, uint32_t lanes, uint32_t context, uint64_t pool_tokens,
      std::vector<int32_t> eos_tokens, const std::function<core::Engine(FakeEngine&)>& equip)
      : FakeEngine(limits, lanes, context, pool_tokens),
        engine(equip(*this)),
        batcher(*engine.instance, std::move(eos_tokens), engine.drafter.get(), engine.cache.get()) {}

  void add(core::LaneRequest request) {
    core::check_request(request, plan.vocab_size, config.context);
    request.on_finish = [this, index = finishes.size()](const core::Finish& finish) { finishes[index] = finish; };
    finishes.emplace_back();
    auto stream = std::make_unique<core::Stream>(std::move(request));
    handles.emplace_back(stream->cancelled);
    batcher.add(std::move(stream));
  }

  void step() {
    batcher.step();
    for (const auto& stream : batcher.take_finished()) stream->request.on_finish(stream->finish);
  }

  // False if it would go on for ever.
  bool drain() {
    for (int steps = 0; steps < 100'000 && !batcher.idle(); ++steps) step();
    return batcher.idle();
  }

  // Runs one more request to its end.
  core::Finish run(core::LaneRequest request) {
    add(std::move(request));
    while (!batcher.idle()) step();
    return finish(finishes.size() - 1);
  }

  std::vector<uint32_t> rows_of(const std::string& call_name) const {
    std::vector<uint32_t> rows;
    for (const FakeModel::Call& call : model.calls) {
      if (call.name == call_name) rows.push_back(call.rows);
    }
    return rows;
  }

  // Throws if the request has not finished.
  const core::Finish& finish(size_t index) const { return finishes.at(index).value(); }

  core::EngineStatus status() const {
    core::EngineStatus status;
    batcher.report(status);
    return status;
  }

  core::Engine engine;
  core::Batcher batcher;
  std::vector<core::RequestHandle> handles;
  std::vector<std::optional<core::Finish>> finishes;
};

inline core::LaneRequest make_request(size_t prompt_tokens, std::optional<uint32_t> max_tokens, uint64_t seed = 0) {
  core::LaneRequest request;
  for (size_t i = 0; i < prompt_tokens; ++i)
    request.prompt.push_back(static_cast<int32_t>((i * i + seed) % kPoisonToken));
  request.max_tokens = max_tokens;
  request.sampling.seed = seed;
  return request;
}

inline std::vector<int32_t> solo_reply(const core::LaneRequest& request, size_t count) {
  return fake_reply(request.prompt, request.sampling, count);
}

// Knows the true reply, and spoils every `wrong_every`th token of it (none for 0). It offers too many drafts.
class OracleDrafter : public core::Drafter {
 public:
  explicit OracleDrafter(uint32_t wrong_every) : wrong_every_(wrong_every) {}

  // Requests are told apart by their seeds.
  void learn(const core::LaneRequest& request) { prompt_tokens_[request.sampling.seed] = request.prompt.size(); }

  void propose(std::span<core::Proposal> proposals, core::RoundRoom /*room*/) noexcept override {
    for (core::Proposal& proposal : proposals) {
      const size_t prompt_tokens = prompt_tokens_[proposal.sampling->seed];
      const size_t known = proposal.tokens.size() - prompt_tokens;
      const std::vector<int32_t> reply =
          fake_reply(proposal.tokens.first(prompt_tokens), *proposal.sampling, known + proposal.max_drafts + 2);
      for (size_t i = known; i < reply.size(); ++i) {
        const bool spoil = wrong_every_ != 0 && ++drafted_ % wrong_every_ == 0;
        proposal.drafts.push_back(spoil ? reply[i] + 5 : reply[i]);  // which may be past the vocabulary
      }
    }
  }

 private:
  uint32_t wrong_every_;
  uint32_t drafted_ = 0;
  std::map<uint64_t, size_t> prompt_tokens_;
};

}  // namespace tf::testing
