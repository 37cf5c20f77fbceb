#include "host/generation/generator.h"

#include <fmt/core.h>

#include <algorithm>
#include <memory>
#include <random>
#include <utility>

#include "core/worker/supervisor.h"
#include "host/generation/prompt/chat_prefixes.h"
#include "host/generation/prompt/media_prompt.h"
#include "host/generation/prompt/prompt.h"
#include "host/generation/reply_terms.h"
#include "host/generation/request/overflow.h"

namespace tf::host {
namespace {

// Of 53 bits, so that a client that reads numbers as doubles can send it back.
uint64_t fresh_seed() {
  thread_local std::random_device entropy;
  return std::uniform_int_distribution<uint64_t>(0, (uint64_t{1} << 53) - 1)(entropy);
}

// The callbacks only mark what is wanted, until the job starts.
void apply(const Steering& steering, const core::GenerationDefaults& defaults, core::LaneRequest& lane) {
  lane.penalties = {steering.presence_penalty.value_or(defaults.presence_penalty),
                    steering.frequency_penalty.value_or(defaults.frequency_penalty),
                    steering.repetition_penalty.value_or(defaults.repetition_penalty)};
  lane.logit_bias = steering.logit_bias;
  lane.top_logprobs = steering.logprobs.value_or(0);
  const auto ignore = [](const core::Logprobs& /*logprobs*/) {};
  if (steering.logprobs) lane.on_logprobs = ignore;
  if (steering.prompt_logprobs) lane.on_prompt_logprobs = ignore;
}

void apply(const SamplingOverrides& wish, core::Sampling& sampling) {
  sampling.temperature = wish.temperature.value_or(sampling.temperature);
  sampling.top_k = wish.top_k.value_or(sampling.top_k);
  sampling.top_p = wish.top_p.value_or(sampling.top_p);
  sampling.min_p = wish.min_p.value_or(sampling.min_p);
}

// Nemotron's clients send this among the template's arguments, though it is meant for the reply's parser.
bool asks_for_content(const Prompt& prompt) {
  const auto* chat = std::get_if<Conversation>(&prompt);
  const auto* flag = chat != nullptr ? chat->template_kwargs.if_contains("force_nonempty_content") : nullptr;
  if (flag != nullptr && !flag->is_bool()) {
    throw core::InputError("'chat_template_kwargs.force_nonempty_content' must be true or false");
  }
  return flag != nullptr && flag->get_bool();
}

// The tokens that /tokenize gives for a picture only hold the places of its rows. One alone may be a text's own.
void refuse_bare_places(const core::LanguageModel& model, std::span<const int32_t> tokens) {
  const core::MediaEncoder* encoder = model.media_encoder();
  if (encoder == nullptr || std::search_n(tokens.begin(), tokens.end(), 2, encoder->row_token) == tokens.end()) return;
  throw core::InputError(
      "the prompt holds the places of an image or a video, but not its content; send that in a chat");
}

// A reply in the making, on the supervisor's thread.
class Progress {
 public:
  Progress(ReplyParser parser, ReplyCallbacks callbacks)
      : parser_(std::move(parser)), callbacks_(std::move(callbacks)) {}

  bool add(int32_t token, bool is_eos) {
    emit(is_eos ? Delta{.reasoning = {}, .content = {}, .tokens = {token}} : parser_.push(token));
    return !parser_.has_ended();
  }

  void hear(core::Logprobs logprobs) { logprobs_.push_back(std::move(logprobs)); }
  void hear_of_prompt(core::Logprobs logprobs) { prompt_logprobs_.push_back(std::move(logprobs)); }

  void finish(const core::Finish& finish) {
    for (Delta& delta : parser_.flush(finish.reason != core::FinishReason::kEos)) emit(std::move(delta));
    reply_.reasoning_tokens = parser_.reasoning_tokens();
    reply_.stop_string = parser_.stop_string();
    reply_.finish = finish;
    std::exchange(callbacks_, {}).on_done(reply_);
  }

  // A raw prompt is likely to come back with its reply, and a chat as its template writes a past turn.
  std::vector<int32_t> next_prompt(std::span<const int32_t> tokens, const ChatPrefixes* chat) const {
    if (chat != nullptr) return chat->next_prompt(tokens, reply_);
    return {tokens.begin(), tokens.end() - (reply_.finish.reason == core::FinishReason::kEos ? 1 : 0)};
  }

 private:
  void emit(Delta delta) {
    delta.logprobs = std::exchange(logprobs_, {});
    delta.prompt_logprobs = std::exchange(prompt_logprobs_, {});
    reply_.reasoning += delta.reasoning;
    reply_.content += delta.content;
    reply_.calls.insert(reply_.calls.end(), delta.calls.begin(), delta.calls.end());
    if (callbacks_.on_delta) callbacks_.on_delta(std::move(delta));
  }

  ReplyParser parser_;
  ReplyCallbacks callbacks_;
  Reply reply_;
  // For the next delta.
  std::vector<core::Logprobs> logprobs_;
  std::vector<core::Logprobs> prompt_logprobs_;
};

}  // namespace

Generator::Generator(core::Supervisor& supervisor, uint32_t index, core::TowerJobs* tower, const Defaults& defaults)
    : supervisor_(supervisor),
      index_(index),
      model_([&supervisor, index] { return std::get<core::LanguageSummary>(supervisor.roster()->models[index]); },
             *supervisor.models()[index].text, tower, supervisor.models()[index].options.vision),
      defaults_(defaults) {}

core::EngineStatus Generator::status() const { return supervisor_.status(index_); }

std::vector<int32_t> Generator::tokenize(Prompt prompt, const std::string& cache_scope,
                                         const core::IsCancelled& is_cancelled) const {
  apply_defaults(model_, defaults_, prompt);
  const auto watch = [&](size_t /*tokens*/) { core::throw_if_cancelled(is_cancelled); };
  if (!has_media(prompt)) return encode_prompt(model_, std::move(prompt), watch).tokens;
  return MediaPrompt(model_, std::get<Conversation>(std::move(prompt)), cache_scope, is_cancelled, watch).tokens();
}

// An agent works out from the count how much of its history to drop, so one that is only somewhat over gets it.
core::TokenWatch Generator::watch_prompt(const core::IsCancelled& is_cancelled) const {
  return [&is_cancelled, context = model_.context()](size_t tokens) {
    core::throw_if_cancelled(is_cancelled);
    if (tokens <= size_t{2} * context) return;
    const core::InputError cause(
        fmt::format("the prompt has at least {} tokens, more than the context of {} tokens", tokens, context),
        kOverflowCode);
    throw Overflow(cause, tokens, context, false);
  };
}

std::optional<uint32_t> Generator::default_max_tokens(size_t prompt_tokens) const {
  const core::GenerationDefaults& own = model_.defaults();
  if (defaults_.max_tokens) return defaults_.max_tokens;
  if (own.max_new_tokens) return own.max_new_tokens;
  if (own.max_length > prompt_tokens) return *own.max_length - prompt_tokens;
  return std::nullopt;
}

core::LaneRequest Generator::lane_request(const GenerationRequest& request, std::vector<int32_t> tokens) const {
  core::LaneRequest lane;
  lane.prompt = std::move(tokens);
  lane.sampling = model_.defaults().sampling;
  apply(defaults_.sampling, lane.sampling);
  apply(request.sampling, lane.sampling);
  lane.sampling.seed = request.seed ? *request.seed : fresh_seed();
  lane.max_tokens = request.max_tokens ? request.max_tokens : default_max_tokens(lane.prompt.size());
  const bool must_fit = request.max_tokens && lane.prompt.size() + request.least_room > model_.context();
  if (!must_fit && lane.prompt.size() + lane.max_tokens.value_or(0) > model_.context()) lane.max_tokens.reset();
  apply(request.steering, model_.defaults(), lane);
  lane.ignore_eos = request.ignore_eos;
  lane.allow_drafts = request.draft;
  lane.draft_depth = defaults_.draft_depth;
  lane.cache_scope = request.cache_scope;
  lane.arrival = request.arrival;
  try {
    model_.check(lane);
  } catch (const core::InputError& error) {
    if (error.code() != kOverflowCode) throw;
    throw Overflow(error, lane.prompt.size(), model_.context());
  }
  return lane;
}

PreparedRequest Generator::prepare(GenerationRequest request, const core::IsCancelled& is_cancelled) const {
  apply_defaults(model_, defaults_, request.prompt);
  const bool forces_content = asks_for_content(request.prompt);
  if (const auto* chat = std::get_if<Conversation>(&request.prompt)) {
    if (!request.steering.thinking_budget) request.steering.thinking_budget = defaults_.thinking_budget;
    if (request.steering.has_format() && !chat->prefill.empty()) {
      throw core::InputError("an answer with a format cannot go on from an assistant's last message");
    }
  }
  const ReplyTerms terms(model_, guides_, request);
  EncodedPrompt prompt;
  if (has_media(request.prompt)) {
    MediaPrompt measured(model_, std::get<Conversation>(std::move(request.prompt)), request.cache_scope, is_cancelled,
                         watch_prompt(is_cancelled));
    lane_request(request, measured.tokens());  // what will be refused must not cost the tower's time
    prompt = std::move(measured).encode();
  } else {
    prompt = encode_prompt(model_, std::move(request.prompt), watch_prompt(is_cancelled));
    refuse_bare_places(model_, prompt.tokens);
  }
  core::LaneRequest lane = lane_request(request, std::move(prompt.tokens));
  lane.rows = std::move(prompt.rows);
  if (!lane.rows.empty()) model_.check(lane);
  if (prompt.chat) lane.shared = prompt.chat->shared();

  auto [guide, parser, may_stop] = terms.bind(lane.prompt);
  if (forces_content) parser.force_content();
  return {std::move(lane), guide || may_stop ? std::make_shared<const std::string>(terms.encode()) : nullptr,
          std::move(parser), std::move(prompt.chat)};
}

PreparedRequest Generator::prepare_alike(const PreparedRequest& first, const GenerationRequest& request, Prompt prompt,
                                         const core::IsCancelled& is_cancelled) const {
  core::LaneRequest lane =
      lane_request(request, encode_prompt(model_, std::move(prompt), watch_prompt(is_cancelled)).tokens);
  refuse_bare_places(model_, lane.prompt);
  return {std::move(lane), first.terms, first.parser, nullptr};
}

std::vector<core::RequestHandle> Generator::start(std::vector<PreparedRequest> requests,
                                                  const std::function<ReplyCallbacks(size_t)>& callbacks_for) {
  std::vector<core::ReplyOrder> orders;
  for (PreparedRequest& prepared : requests) {
    connect(prepared, callbacks_for(orders.size()));
    orders.push_back({index_, std::move(prepared.lane), std::move(prepared.terms)});
  }
  return supervisor_.submit(std::move(orders));
}

void Generator::connect(PreparedRequest& prepared, ReplyCallbacks callbacks) {
  const auto progress = std::make_shared<Progress>(std::move(prepared.parser), std::move(callbacks));
  prepared.lane.on_token = [progress](int32_t token, bool is_eos) { return progress->add(token, is_eos); };
  if (prepared.lane.on_logprobs)
    prepared.lane.on_logprobs = [progress](core::Logprobs given) { progress->hear(std::move(given)); };
  if (prepared.lane.on_prompt_logprobs) {
    prepared.lane.on_prompt_logprobs = [progress](core::Logprobs given) { progress->hear_of_prompt(std::move(given)); };
  }
  prepared.lane.on_finish = [this, progress](const core::Finish& finish) {
    stats_.add(finish);
    progress->finish(finish);
  };
  prepared.lane.next_prompt = [progress, chat = prepared.chat](std::span<const int32_t> tokens) {
    return progress->next_prompt(tokens, chat.get());
  };
}

}  // namespace tf::host
