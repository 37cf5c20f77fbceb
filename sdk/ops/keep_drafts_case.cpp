#include "sdk/contract/op.h"
#include "sdk/ops/keep_drafts.h"

namespace tf::sdk::contract {
namespace {

// Two passes, of which the second must find the runs moved on. rows: the runs; k: a pass's drafts.
void keep_drafts(Trial& trial) {
  const uint32_t runs = trial.shape().rows;
  const uint32_t count = trial.shape().k;
  std::vector<Window> all = windows(trial, 1);
  for (Window& window : all) window.position = 5 * window.stream;
  const auto draft = [&](uint32_t run, uint32_t index) { return 100 * (all[run].stream + 1) + index; };
  std::vector<int32_t> drafts;
  for (uint32_t i = 0; i < 2 * runs * count; ++i) {
    drafts.push_back(static_cast<int32_t>(draft(i / count % runs, i / (runs * count) * count + i % count)));
  }
  const int32_t* given = trial.input(drafts);
  const Tensor kept = trial.state(Table(runs, KeepDrafts::kPlaces), Layout::kInts);
  const Pass pass = pass_of(trial, Role::kDecode, batch_of(all));
  auto* batch = static_cast<Batch*>(trial.scratch(sizeof(Batch)));
  trial.run([&] {
    trial.rig().copy(batch, pass.batch, sizeof(Batch));
    for (const int32_t* own : {given, given + size_t{runs} * count}) {
      launch_op(trial, pass, KeepDrafts{own, count, batch, kept.as<int32_t>()});
    }
  });
  trial.check(kept, {.name = "kept", .precision = {Type::kExact}}, [&](uint32_t run, uint32_t place) {
    const uint32_t index = (place - all[run].position) % KeepDrafts::kPlaces;
    return Expected{index < 2 * count ? draft(run, index) : 0.0};
  });
}

}  // namespace

void add_keep_drafts_cases(Cases& cases) {
  cases.add({.name = "keep_drafts",
             .body = keep_drafts,
             .kernels = {"keep_drafts"},
             .served = {{kMaxLanes, 0, 1}, {32, 0, kMaxDraftDepth}, {1, 0, kMaxDraftDepth + 1}},
             .small = {{5, 0, 1}, {3, 0, kMaxDraftDepth}},
             .takes_floats = false,
             .ops = {KeepDrafts::kName}});
}

}  // namespace tf::sdk::contract
