// The C side of a language plugin. No exception leaves this file.
#include "sdk/engine/language_plugin.h"

#include <algorithm>
#include <cstring>

#include "abi/handover.h"
#include "abi/inspect.h"
#include "sdk/base/growth.h"
#include "sdk/base/guarded.h"
#include "sdk/base/plugin.h"
#include "sdk/base/refusal.h"
#include "sdk/contract/plugin.h"
#include "sdk/engine/engine.h"

struct tf_instance : tf::sdk::Engine {
  using Engine::Engine;
  std::string numerics_id;
};

namespace tf::sdk {
namespace {

const LanguageFamily* the_family = nullptr;

Engine& engine(tf_instance* instance) { return present(instance, "instance"); }

// config.json, if the checkpoint is the family's.
Config own_config(const tf_checkpoint& checkpoint) {
  const std::optional<Config> config = Config::read(checkpoint, "config.json");
  if (!config) throw Error(TF_NOT_SERVED, "the checkpoint has no config.json");
  if (const std::optional<std::string> reason = the_family->decline(*config)) throw Error(TF_NOT_SERVED, *reason);
  return *config;
}

// Which drafter is wanted: none, that in a second checkpoint, or with a null one that in the model's own.
using DrafterSource = std::optional<const tf_checkpoint*>;

Model describe(const tf_checkpoint* checkpoint, DrafterSource drafter, const tf_plan_report* report) {
  const Config config = own_config(checked(checkpoint));
  Binder weights(*checkpoint, config, report);
  Model model = the_family->describe(config, weights);
  if (report != nullptr && the_family->companion_drafter != nullptr) {
    const char* companion = the_family->companion_drafter(config, model);
    if (companion != nullptr) report->property(report, TF_PROPERTY_COMPANION_DRAFTER, companion);
  }
  if (!drafter) return model;

  if (*drafter != nullptr) {
    model.drafter = the_family->read_drafter(checked(*drafter, "drafter"), model, report);
  } else if (the_family->describe_drafter != nullptr) {
    model.drafter = the_family->describe_drafter(config, weights, model);
  }
  if (!model.drafter) throw Error(TF_NOT_SERVED, "the checkpoint has no drafter inside it");
  if (report != nullptr) report->property(report, TF_PROPERTY_DRAFTER, model.drafter.name);
  return model;
}

// Returns the deepest draft.
uint32_t write_plan(const tf_checkpoint* checkpoint, DrafterSource drafter, const tf_target* target,
                    const tf_plan_report* report, tf_generate_plan* out) {
  checked(report);
  checked(out, TF_SIZE_THROUGH(tf_generate_plan, token_bytes), "plan");
  const Target& chosen = find_target<Target>(checked(target));
  const Model model = describe(checkpoint, drafter, report);
  const Plan needs = make_plan(model, chosen, kernel_sink(*report));
  const auto tell = [&](const Property& property) { report->property(report, property.key, property.value); };
  std::ranges::for_each(the_family->properties, tell);
  if (the_family->properties_of != nullptr) {
    std::ranges::for_each(the_family->properties_of(own_config(*checkpoint), *checkpoint), tell);
  }
  if (chosen.where == Where::kCuda) report->property(report, TF_PROPERTY_WEIGHTS_COPIED, "true");
  const tf_generate_plan made{.size = TF_GENERATE_PLAN_SIZE,
                              .features = TF_GENERATE_EMBEDDINGS | TF_GENERATE_PASSES | TF_GENERATE_LOGPROBS |
                                          (chosen.samples ? uint32_t{TF_GENERATE_DRAWS | TF_GENERATE_STEERS} : 0),
                              .vocab_size = model.vocab(),
                              .max_context = model.max_context,
                              .max_lanes = needs.limits.lanes,
                              .max_round_rows = needs.limits.round_rows,
                              .max_window_rows = needs.limits.window_rows,
                              .max_piece_rows = needs.piece_rows,
                              .page_tokens = kPageTokens,
                              .weight_bytes = needs.weight_bytes,
                              .workspace_bytes = needs.workspace.bytes,
                              .lane_bytes = needs.lane_bytes,
                              .token_bytes = needs.token_bytes,
                              .embedding_width = model.hidden(),
                              .max_pass_rows = needs.limits.prefill_rows,
                              .pass_row_bytes = needs.workspace.row_bytes};
  write_known_fields(*out, made);
  return model.drafter.max_depth;
}

void make_instance(const tf_checkpoint* checkpoint, DrafterSource drafter, const tf_device* device,
                   const tf_generate_config* config, tf_instance** instance) {
  present(instance, "place for the instance") = nullptr;
  checked(config, TF_SIZE_THROUGH(tf_generate_config, pool_tokens), "config");
  const Target& target = find_target<Target>(*checked(device).target);
  *instance = std::make_unique<tf_instance>(describe(checkpoint, drafter, nullptr), target, *device, *config).release();
}

tf_status plan(const tf_checkpoint* checkpoint, const tf_target* target, const tf_plan_report* report,
               tf_generate_plan* out, tf_error* error) {
  return guarded(error, [&] { write_plan(checkpoint, std::nullopt, target, report, out); });
}

tf_status create(const tf_checkpoint* checkpoint, const tf_device* device, const tf_generate_config* config,
                 tf_instance** instance, tf_error* error) {
  return guarded(error, [&] { make_instance(checkpoint, std::nullopt, device, config, instance); });
}

void destroy(tf_instance* instance) { delete instance; }

tf_status open_lane(tf_instance* instance, uint32_t lane, tf_error* error) {
  return guarded(error, [&] { engine(instance).open_lane(lane); });
}

void close_lane(tf_instance* instance, uint32_t lane) {
  guarded(nullptr, [&] { engine(instance).close_lane(lane); });
}

tf_status prompt(tf_instance* instance, const tf_piece* piece, tf_error* error) {
  return guarded(error, [&] { engine(instance).prompt(present(piece, "piece")); });
}

tf_status submit_pass(tf_instance* instance, const tf_piece* const* pieces, uint32_t piece_count,
                      const tf_window* const* windows, uint32_t window_count, tf_error* error) {
  return guarded(error, [&] {
    if (pieces == nullptr && piece_count != 0) refuse_call("the list of pieces is null");
    if (windows == nullptr && window_count != 0) refuse_call("the list of windows is null");
    engine(instance).submit_pass({pieces, piece_count}, {windows, window_count});
  });
}

tf_status submit(tf_instance* instance, const tf_window* const* windows, uint32_t count, tf_error* error) {
  return submit_pass(instance, nullptr, 0, windows, count, error);
}

tf_status collect(tf_instance* instance, tf_error* error) {
  return guarded(error, [&] { engine(instance).collect(); });
}

tf_status keep(tf_instance* instance, uint32_t lane, uint32_t rows, tf_error* error) {
  return guarded(error, [&] { engine(instance).keep(lane, rows); });
}

tf_status plan_drafted(const tf_checkpoint* checkpoint, const tf_checkpoint* drafter, const tf_target* target,
                       const tf_plan_report* report, tf_generate_plan* out, uint32_t* max_depth, tf_error* error) {
  return guarded(error, [&] {
    if (max_depth == nullptr) refuse_call("there is no place for the depth");
    *max_depth = write_plan(checkpoint, drafter, target, report, out);
  });
}

tf_status create_drafted(const tf_checkpoint* checkpoint, const tf_checkpoint* drafter, const tf_device* device,
                         const tf_generate_config* config, tf_instance** instance, tf_error* error) {
  return guarded(error, [&] { make_instance(checkpoint, drafter, device, config, instance); });
}

tf_status propose(tf_instance* instance, const tf_proposal* const* proposals, uint32_t count, tf_error* error) {
  return guarded(error, [&] {
    if (proposals == nullptr && count != 0) refuse_call("the list of proposals is null");
    engine(instance).propose({proposals, count});
  });
}

void describe_snapshots(tf_instance* instance, tf_snapshot_info* info) {
  guarded(nullptr, [&] {
    checked(info, TF_SIZE_THROUGH(tf_snapshot_info, numerics_id), "snapshot info");
    const char* pinned = the_family->numerics_id;
    if (std::string id = engine(instance).numerics(); instance->numerics_id.empty()) {
      instance->numerics_id = id.append(pinned != nullptr ? pinned : "");
    }
    write_known_fields(*info, {.size = TF_SNAPSHOT_INFO_SIZE,
                               .snap_lookahead = 0,
                               .format_id = engine(instance).snapshots().format_id().c_str(),
                               .numerics_id = instance->numerics_id.c_str(),
                               .numerics_pinned = pinned != nullptr ? 1U : 0U,
                               .saves_windows = 1});
  });
}

uint64_t measure(tf_instance* instance, uint32_t position) {
  uint64_t bytes = 0;
  guarded(nullptr, [&] { bytes = engine(instance).snapshots().measure(position); });
  return bytes;
}

tf_status save(tf_instance* instance, uint32_t lane, const tf_snapshot_bytes* to, tf_error* error) {
  return guarded(
      error, [&] { engine(instance).save(lane, checked(to, TF_SIZE_THROUGH(tf_snapshot_bytes, blocks), "snapshot")); });
}

tf_status restore(tf_instance* instance, uint32_t lane, uint32_t position, const tf_snapshot_bytes* from,
                  tf_error* error) {
  return guarded(error, [&] {
    engine(instance).restore(lane, position, checked(from, TF_SIZE_THROUGH(tf_snapshot_bytes, blocks), "snapshot"));
  });
}

const char* layout_id(tf_instance* instance) { return instance != nullptr ? instance->plan().lane_layout.c_str() : ""; }

tf_status hand_over(tf_instance* instance, tf_books_sink sink, void* user, tf_error* error) {
  return guarded(error, [&] {
    if (sink == nullptr) refuse_call("there is no place for the books");
    const std::vector<uint32_t> words = engine(instance).hand_over();
    sink(user, words.data(), std::span(words).size_bytes());
  });
}

tf_status take_over(tf_instance* instance, const void* books, uint64_t bytes, tf_error* error) {
  return guarded(error, [&] {
    std::vector<uint32_t> words(bytes / sizeof(uint32_t));
    if (books == nullptr || words.empty()) refuse_call("the books are empty");
    std::memcpy(words.data(), books, std::span(words).size_bytes());
    engine(instance).take_over(words);
  });
}

void counters(tf_instance* instance, tf_counter_sink sink, void* user) {
  if (sink == nullptr) return;
  guarded(nullptr, [&] {
    for (const auto& [name, value] : engine(instance).counters()) sink(user, name.c_str(), value);
  });
}

void trace(tf_instance* instance, tf_trace_sink sink, void* user) {
  guarded(nullptr, [&] { engine(instance).trace(trace_sink(sink, user)); });
}

constexpr tf_generate kGenerate{TF_GENERATE_SIZE, plan,   create,  destroy, open_lane,  close_lane,
                                prompt,           submit, collect, keep,    submit_pass};
constexpr tf_snapshot kSnapshot{TF_SNAPSHOT_SIZE, describe_snapshots, measure, save, restore};
constexpr tf_handover kHandover{TF_HANDOVER_SIZE, layout_id, hand_over, take_over};
constexpr tf_draft kDraft{TF_DRAFT_SIZE, plan_drafted, create_drafted, propose};
constexpr tf_inspect kInspect{TF_INSPECT_SIZE, counters, trace};

}  // namespace

const tf_plugin* language_plugin(const LanguageFamily& family, const tf_host* host) {
  the_family = &family;
  log_to(host);
  return plugin_table(family.description,
                      {{TF_GENERATE, &kGenerate},
                       {TF_SNAPSHOT, &kSnapshot},
                       {TF_HANDOVER, &kHandover},
                       {TF_DRAFT, &kDraft},
                       {TF_INSPECT, &kInspect},
                       {TF_KERNELS, contract::kernels_table_with_sdk_ops()}},
                      [](const tf_checkpoint& checkpoint) { own_config(checkpoint); });
}

}  // namespace tf::sdk
