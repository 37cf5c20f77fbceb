#include "host/worker/worker.h"

#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <future>
#include <list>
#include <map>
#include <span>
#include <utility>

#include "core/util/log.h"
#include "core/util/memory.h"
#include "core/worker/process.h"
#include "host/generation/reply_terms.h"
#include "host/worker/loaded_models.h"
#include "host/worker/outbox.h"

namespace tf::host {
namespace {

namespace wire = core::wire;
using core::Failure;
using core::Subject;

// The replies and jobs that can still be cancelled. Any thread may call it.
class OpenWork {
 public:
  void open(uint64_t id) {
    const std::lock_guard lock(mutex_);
    entries_[id];
  }
  void close(uint64_t id) {
    const std::lock_guard lock(mutex_);
    entries_.erase(id);
  }
  bool is_cancelled(uint64_t id) {
    const std::lock_guard lock(mutex_);
    return entries_.at(id).is_cancelled;
  }
  // Once a reply has been submitted.
  void attach(uint64_t id, const core::RequestHandle& handle) {
    change(id, [&](Entry& entry) { entry.handle = handle; });
  }
  void cancel(uint64_t id) {
    change(id, [](Entry& entry) { entry.is_cancelled = true; });
  }
  void cancel_all() {
    const std::lock_guard lock(mutex_);
    for (auto& [id, entry] : entries_) {
      entry.is_cancelled = true;
      entry.handle.cancel();
    }
  }

 private:
  struct Entry {
    bool is_cancelled = false;
    core::RequestHandle handle;
  };

  template <typename Change>
  void change(uint64_t id, const Change& apply) {
    const std::lock_guard lock(mutex_);
    const auto found = entries_.find(id);
    if (found == entries_.end()) return;
    apply(found->second);
    if (found->second.is_cancelled) found->second.handle.cancel();
  }

  std::mutex mutex_;
  std::map<uint64_t, Entry> entries_;
};

// Called while an exception is being handled.
Failure current_failure() {
  try {
    throw;
  } catch (const core::InputError& error) {
    return {Failure::Kind::kInput, error.what(), error.code()};
  } catch (const std::bad_alloc&) {
    return core::out_of_memory_failure();
  } catch (const std::exception& error) {
    return {Failure::Kind::kOther, error.what()};
  }
}

wire::Packet run_tower_job(core::Tower& tower, const core::TowerJob& job, const core::IsCancelled& is_cancelled) {
  using Kind = core::TowerJob::Kind;
  std::vector<const uint8_t*> frames;
  for (uint32_t i = 0; job.frames && i < job.media.frame_count; ++i) {
    const std::string_view pixels = job.frames->view();
    frames.push_back(reinterpret_cast<const uint8_t*>(&pixels[pixels.size() / job.media.frame_count * i]));
  }
  tf_media media = job.media;
  media.frames = frames.empty() ? nullptr : frames.data();
  media.frame_indices = job.frame_indices.empty() ? nullptr : job.frame_indices.data();
  if (job.kind == Kind::kMeasure) return wire::encode(tower.measure(media));
  if (job.kind == Kind::kEncode) return wire::encode(tower.encode(media, is_cancelled));
  return wire::encode(tower.embed(media, job.kind == Kind::kEmbedWithFeatures, is_cancelled));
}

// Once it has loaded the models and resumed their replies, this thread only reads messages: whatever may take long
// gets a thread of its own.
class Worker {
 public:
  explicit Worker(const ResolveModels& resolve) : resolve_(resolve) {}
  ~Worker() {
    open_.cancel_all();
    threads_.clear();
    outbox_.set_status_source({});
  }

  void run() {
    while (true) {
      std::optional<core::Message> message;
      core::retry_while_out_of_memory([&] { message = channel_.receive(); });
      if (channel_.is_closed()) _exit(EXIT_FAILURE);
      if (!message) {
        pollfd readable{channel_.descriptor(), POLLIN, 0};
        poll(&readable, 1, -1);
      } else if (message->subject == Subject::kStop) {
        return;
      } else {
        answer_failure(message->id, [&] { take(std::move(*message)); });
      }
    }
  }

 private:
  using Orders = std::vector<core::ReplyOrder>;

  template <typename Work>
  void answer_failure(uint64_t id, const Work& work) {
    try {
      work();
    } catch (const std::exception&) {
      if (id == 0) return;
      const wire::Packet failure = wire::encode(current_failure());
      outbox_.send_now();  // the model may have a fault now
      channel_.send(Subject::kFailure, id, failure);
    }
  }

  template <typename Work>
  void in_background(Work work) {
    threads_.remove_if(
        [](const auto& thread) { return thread.wait_for(std::chrono::seconds(0)) == std::future_status::ready; });
    threads_.emplace_back() = std::async(std::launch::async, std::move(work));
  }

  void take(core::Message message) {
    if (!message.body) throw std::bad_alloc();
    const wire::Packet& body = *message.body;
    if (message.subject == Subject::kLoad) {
      const wire::Packet answer = load(wire::decode<core::LoadOrder>(std::exchange(*message.body, {})));
      outbox_.send_now();
      channel_.send(Subject::kAnswer, message.id, answer);
    } else if (message.subject == Subject::kReplies) {
      take_replies(wire::decode<Orders>(body));
    } else if (message.subject == Subject::kNextTurn) {
      read_ahead(wire::decode<core::NextTurn>(body));
    } else if (message.subject == Subject::kCancel) {
      for (const uint64_t id : wire::decode<std::vector<uint64_t>>(body)) open_.cancel(id);
    } else {
      open_.open(message.id);
      in_background([this, job = std::move(message)]() mutable {
        const core::Message own = std::move(job);  // so that it is freed with the job's end
        answer_failure(own.id, [&] { channel_.send(Subject::kAnswer, own.id, run_job(own)); });
        open_.close(own.id);
      });
    }
  }

  wire::Packet load(core::LoadOrder order) {
    registry_.load(std::exchange(order.builds, {}));
    std::vector<core::ModelOptions> options;
    for (const core::ModelSource& source : order.models) options.push_back(source.options);
    resolve_(registry_, options);
    for (size_t i = 0; i < options.size(); ++i) order.models[i].options = options[i];
    models_ = std::make_unique<LoadedModels>(registry_, order.models, [this] { outbox_.flush(); });
    if (order.is_tested) models_->exercise();
    outbox_.set_status_source([this] { return models_->statuses(); });
    return wire::encode(core::LoadAnswer{roster(), std::move(order.models)});
  }

  core::Roster roster() const {
    core::Roster roster{registry_.infos(), {}, models_->summaries()};
    for (const auto& plugin : registry_.plugins()) {
      const core::WatchedCall watch(plugin->callee(), "record_at");
      try {
        roster.kernels.push_back(core::read_records(*plugin));
      } catch (const core::InputError& error) {
        core::log_warning("plugin {}: {}", plugin->info().name, error.what());
        roster.kernels.emplace_back();
      }
    }
    return roster;
  }

  wire::Packet run_job(const core::Message& message) {
    const core::IsCancelled is_cancelled = [&] { return open_.is_cancelled(message.id); };
    wire::Reader in(message.body.value());
    if (message.subject == Subject::kReplace) {
      core::Replaced replaced = replace_plugin(registry_, models_->capabilities(), in.next<core::Replacement>());
      outbox_.send_now();
      return wire::encode(core::ReplaceAnswer{std::move(replaced), roster()});
    }
    if (message.subject == Subject::kTowerJob) {
      const auto job = in.next<core::TowerJob>();
      return run_tower_job(*(*models_)[job.model].tower(), job, is_cancelled);
    }
    core::LatentEngine& vae = *(*models_)[in.next<uint32_t>()].vae;
    core::CallTotals steps;
    wire::Writer out;
    if (message.subject == Subject::kEncode) {
      out.put(vae.encode(in.next<core::EncodeJob>(), is_cancelled, &steps));
    } else {
      out.put(vae.decode(in.next<core::Latent>(), is_cancelled, &steps));
    }
    out.put(steps);
    return out.take();
  }

  // A request for no tokens takes no lane, and only leaves its next prompt to the idle work.
  void read_ahead(core::NextTurn turn) {
    std::vector<core::LaneRequest> requests(1);
    core::LaneRequest& request = requests.front();
    request.prompt = std::move(turn.tokens);
    request.rows = std::move(turn.rows);
    request.cache_scope = std::move(turn.cache_scope);
    request.max_tokens = 0;
    request.next_prompt = [next = std::move(turn.next_prompt)](std::span<const int32_t> /*tokens*/) { return next; };
    (*models_)[turn.model].language->submit(std::move(requests));
  }

  // Those that an earlier worker began come first, so that the queue does not take their lanes, nor a swap their build.
  void take_replies(Orders orders) {
    const auto fresh = std::stable_partition(orders.begin(), orders.end(), [](const core::ReplyOrder& order) {
      return order.build || !order.request.begun_reply.empty() || order.request.begun_scores > 0;
    });
    std::vector<std::future<void>> resuming;
    for (Orders& batch : open_batches({orders.begin(), fresh})) {
      resuming.push_back(std::async([this, own = std::move(batch)]() mutable { start(std::move(own)); }));
    }
    for (std::future<void>& each : resuming) each.get();
    for (Orders& batch : open_batches({fresh, orders.end()})) {
      if (batch.front().terms) {
        in_background([this, own = std::move(batch)]() mutable { start(std::move(own)); });
      } else {
        start(std::move(batch));
      }
    }
  }

  // Those that share their terms, or an older build, are started together.
  std::vector<Orders> open_batches(std::span<core::ReplyOrder> orders) {
    using Key = std::tuple<uint32_t, const void*, const void*>;
    std::map<Key, size_t> places;
    std::vector<Orders> batches;
    for (core::ReplyOrder& order : orders) {
      open_.open(order.request.id);
      const Key key{order.model, order.build.get(), order.build ? nullptr : order.terms.get()};
      const size_t place = places.try_emplace(key, batches.size()).first->second;
      batches.resize(places.size());
      batches[place].push_back(std::move(order));
    }
    return batches;
  }

  void start(Orders orders) {
    const LoadedModels::Model& model = (*models_)[orders.front().model];
    std::vector<uint64_t> ids;
    for (const core::ReplyOrder& order : orders) ids.push_back(order.request.id);
    std::vector<core::RequestHandle> handles;
    try {
      std::map<const std::string*, ReplyTerms::Bound> bound;
      std::vector<core::LaneRequest> requests;
      for (core::ReplyOrder& order : orders) {
        const std::string* terms = order.terms.get();
        if (terms != nullptr && !bound.contains(terms)) {
          bound.emplace(terms, ReplyTerms(model.language->model(), *model.guides, *terms).bind(order.request.prompt));
        }
        connect(requests.emplace_back(std::move(order.request)), terms != nullptr ? &bound.at(terms) : nullptr);
      }
      const core::KeptBuild& build = orders.front().build;
      const bool is_older = build && build->info.build_id != model.language->plugin()->info().build_id;
      handles = model.language->submit(std::move(requests),
                                       is_older ? std::make_shared<const core::Plugin>(core::Build(*build)) : nullptr);
    } catch (const std::exception& error) {
      core::Finish failed;
      failed.error = error.what();
      core::log_error("a request failed: {}", failed.error);
      for (const uint64_t id : ids) finish(id, failed);
      outbox_.flush();
    }
    for (size_t i = 0; i < handles.size(); ++i) open_.attach(ids[i], handles[i]);
  }

  // Gives the request its guide, and callbacks that fill the outbox.
  void connect(core::LaneRequest& request, const ReplyTerms::Bound* terms) {
    struct State {
      std::optional<ReplyParser> parser;
      std::optional<core::Logprobs> logprobs;  // of the next token
    };
    const auto state = std::make_shared<State>();
    const uint64_t id = request.id;
    if (terms != nullptr) request.guide = terms->guide;
    if (terms != nullptr && terms->may_stop) {
      ReplyParser& parser = state->parser.emplace(terms->parser);
      for (const int32_t token : request.begun_reply) parser.push(token);
    }
    request.on_token = [this, id, state](int32_t token, bool is_eos) {
      if (state->parser && !is_eos) state->parser->push(token);
      const bool is_stop = state->parser && state->parser->has_ended();
      outbox_.add_token({id, token, is_eos, is_stop, false}, std::exchange(state->logprobs, std::nullopt));
      return !is_stop;
    };
    if (request.on_logprobs)
      request.on_logprobs = [state](core::Logprobs given) { state->logprobs = std::move(given); };
    if (request.on_prompt_logprobs) {
      request.on_prompt_logprobs = [this, id](core::Logprobs given) {
        outbox_.add_prompt_logprobs(id, std::move(given));
      };
    }
    request.on_finish = [this, id](const core::Finish& how) { finish(id, how); };
    request.next_prompt = nullptr;
  }

  void finish(uint64_t id, const core::Finish& how) {
    open_.close(id);
    outbox_.add_finish(id, how);
  }

  const ResolveModels& resolve_;
  core::Channel channel_{core::attach_to_server()};
  const std::jthread trimmer_ = core::return_freed_memory();
  Outbox outbox_{channel_};
  OpenWork open_;
  core::PluginRegistry registry_;
  std::unique_ptr<LoadedModels> models_;
  std::list<std::future<void>> threads_;
};

}  // namespace

void run_worker(const ResolveModels& resolve) { Worker(resolve).run(); }

}  // namespace tf::host
