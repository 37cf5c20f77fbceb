// A plugin around FakeModel, for the CPU only. It serves a checkpoint whose config.json has the word "fake" (or, as
// FAKE_OTHER, "other" too). The remaining FAKE_* builds are each broken in one way.
#include <string_view>

#include "abi/plugin.h"
#include "core/util/abi_error.h"
#include "tests/core/support/fake_model.h"

#ifdef FAKE_UNRESOLVED
extern "C" void function_that_no_library_has();
#endif

namespace {

using tf::core::refuse;
using tf::testing::FakeModel;

const tf_host* the_host = nullptr;

bool config_says(const tf_checkpoint* checkpoint, std::string_view word) {
  const char* config = checkpoint->document(checkpoint, "config.json");
  return config != nullptr && std::string_view(config).find(word) != std::string_view::npos;
}

tf_status serves(const tf_checkpoint* checkpoint, const char* /*id*/, tf_error* error) {
#ifdef FAKE_UNRESOLVED
  function_that_no_library_has();
#endif
#ifdef FAKE_OTHER
  if (config_says(checkpoint, "other")) return TF_OK;
#endif
  return config_says(checkpoint, "fake") ? TF_OK : refuse(error, TF_NOT_SERVED, "the model is no fake");
}

tf_status plan(const tf_checkpoint* checkpoint, const tf_target* target, const tf_plan_report* report,
               tf_generate_plan* needs, tf_error* error) {
  if (std::string_view(target->name) != "cpu") return refuse(error, TF_UNSUPPORTED, "it has no CUDA target");
  if (checkpoint->find_tensor(checkpoint, "wide.0") == nullptr) {
    return refuse(error, TF_BAD_CHECKPOINT, "tensor wide.0 is missing");
  }
  for (uint64_t i = 0; const tf_tensor* tensor = checkpoint->tensor_at(checkpoint, i); ++i) {
    const std::string_view name = tensor->name;
    if (name.starts_with("wide")) report->tensor(report, tensor, "WIDE");
    if (name.starts_with("narrow")) report->tensor(report, tensor, "NARROW");
    if (name.starts_with("vision")) report->tensor(report, tensor, nullptr);
    report->kernel(report, "linear", "hash");
  }
  report->property(report, TF_PROPERTY_FAMILY, "fakes");
  if (config_says(checkpoint, "companion")) report->property(report, TF_PROPERTY_COMPANION_DRAFTER, "maker/helper");
  *needs = tf::testing::fake_plan();
  if (config_says(checkpoint, "no_piece_limit")) needs->max_piece_rows = 0;
  return TF_OK;
}

tf_status create(const tf_checkpoint* checkpoint, const tf_device* device, const tf_generate_config* config,
                 tf_instance** instance, tf_error* error) {
  const tf_generate_plan needs = tf::testing::fake_plan();
  const uint64_t bytes = config_says(checkpoint, "greedy") ? uint64_t{1} << 50 : needs.weight_bytes;
  tf_buffer weights{};
  weights.size = TF_BUFFER_SIZE;
  if (const tf_status status = device->acquire(device, "weights", "1", TF_MEMORY_DEVICE, bytes, &weights, error))
    return status;
  device->progress(device, bytes, bytes);
  *instance = (new FakeModel(needs, *config))->start();
  return TF_OK;
}

// A drafter's config.json, or the checkpoint's for its own, has "drafts", and may add "huge" or "unloadable".
tf_status plan_drafter(const tf_checkpoint* checkpoint, const tf_checkpoint* drafter, const tf_target* target,
                       const tf_plan_report* report, tf_generate_plan* needs, uint32_t* max_depth, tf_error* error) {
  const tf_checkpoint* source = drafter != nullptr ? drafter : checkpoint;
  if (!config_says(source, "drafts")) return refuse(error, TF_NOT_SERVED, "it is no drafter");
  const tf_status status = plan(checkpoint, target, report, needs, error);
  if (drafter != nullptr) report->tensor(report, drafter->tensor_at(drafter, 0), "DRAFT");
  if (config_says(source, "huge")) needs->weight_bytes = uint64_t{1} << 50;
  *max_depth = tf::testing::kFakeDepth;
  return status;
}

tf_status create_with_drafter(const tf_checkpoint* checkpoint, const tf_checkpoint* drafter, const tf_device* device,
                              const tf_generate_config* config, tf_instance** instance, tf_error* error) {
  if (config_says(drafter != nullptr ? drafter : checkpoint, "unloadable")) {
    return refuse(error, TF_BAD_CHECKPOINT, "the drafter's weights are bad");
  }
  return create(checkpoint, device, config, instance, error);
}

const void* capability(const char* id) {
  static const tf_draft draft = {TF_DRAFT_SIZE, plan_drafter, create_with_drafter, FakeModel::draft_table().propose};
  if (std::string_view(id) == TF_DRAFT) return &draft;
  static const tf_generate generate = [] {
    tf_generate table = FakeModel::generate_table();
    table.plan = plan;
    table.create = create;
    table.destroy = [](tf_instance* instance) { delete &FakeModel::from(instance); };
    return table;
  }();
  if (std::string_view(id) == TF_GENERATE) return &generate;
  return std::string_view(id) == TF_INSPECT ? FakeModel::inspect_table() : nullptr;
}

void deinit() { the_host->log(the_host, TF_LOG_INFO, "goodbye"); }

}  // namespace

#ifdef FAKE_NO_ENTRY
const tf_plugin* some_other_entry(const tf_host* host) {
#else
const tf_plugin* tf_plugin_entry(const tf_host* host) {
#endif
  static constexpr const char* kCapabilities[] = {TF_GENERATE, TF_INSPECT, nullptr};
  static tf_plugin table = {TF_PLUGIN_SIZE, TF_ABI_VERSION, "a fake", kCapabilities, capability, serves, deinit};
#if defined(FAKE_OTHER)
  table.description = "another fake";
  table.size = TF_SIZE_THROUGH(tf_plugin, serves);
#elif defined(FAKE_WRONG_VERSION)
  table.abi_version = 99;
#elif defined(FAKE_SHORT_TABLE)
table.size = TF_SIZE_THROUGH(tf_plugin, capability);
#endif
  the_host = host;
  return &table;
}
