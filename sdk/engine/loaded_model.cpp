#include "sdk/engine/loaded_model.h"

#include <vector>

#include "abi/handover.h"

namespace tf::sdk {

// At a swap the next build is lent the named buffers while this one still runs. So loading must not touch the lanes,
// nor weights that are already in place.
LoadedModel::LoadedModel(const Model& model, const Target& target, const Plan& plan, const tf_device& device,
                         const tf_generate_config& config)
    : weights_(device, "weights", plan.weights_layout.c_str(), plan.packed_bytes),
      drafter_weights_(device, "drafter weights", plan.drafter_weights_layout.c_str(), plan.drafter_packed_bytes),
      workspace_(device, plan.bytes(plan.workspace, config.pass_rows)),
      lane_state_(device, TF_LANE_BUFFER "state", plan.lane_layout.c_str(), plan.lane_bytes * config.lanes),
      page_pool_(device, TF_LANE_BUFFER "pages", plan.lane_layout.c_str(), plan.token_bytes * config.pool_tokens),
      backend_(target.open(device, model.vocab())) {
  const size_t lasting_bytes = plan.bytes(plan.lasting, config.pass_rows) / Arena::kAlignment * Arena::kAlignment;
  const Memory memory{.weights = Arena(weights_.data()),
                      .drafter_weights = Arena(drafter_weights_.data()),
                      .lasting = Arena(workspace_.data()),
                      .scratch = Arena(workspace_.as<std::byte>() + lasting_bytes),
                      .lane_state = Arena(lane_state_.data()),
                      .page_pool = Arena(page_pool_.data()),
                      .lanes = config.lanes,
                      .pages = static_cast<uint32_t>(config.pool_tokens / kPageTokens)};
  Limits limits = plan.limits;
  limits.prefill_rows = config.pass_rows;
  Builder build(target.where, limits, model.max_context, memory, {});
  model.lower(build, target.samples);
  program_ = std::move(build.program);
  require(build.lasting.peak() <= lasting_bytes && lasting_bytes + build.scratch.peak() <= workspace_.bytes() &&
              program_.weights.arena.peak() == weights_.bytes() &&
              program_.drafter_weights.arena.peak() == drafter_weights_.bytes() &&
              program_.lane_state.peak() <= lane_state_.bytes() && program_.page_pool.peak() <= page_pool_.bytes(),
          "the model asked for other memory when it was loaded than when it was planned");
  load_weights();
  load_constants(build.uploads, lasting_bytes);
}

void LoadedModel::load_weights() {
  std::vector<const MatrixStack*> missing;
  const auto add_unless_filled = [&](const WeightSet& set, const DeviceBuffer& buffer) {
    if (buffer.filled()) return;
    for (const MatrixStack& stack : set.stacks) missing.push_back(&stack);
  };
  add_unless_filled(program_.weights, weights_);
  add_unless_filled(program_.drafter_weights, drafter_weights_);
  backend_->load(missing, {workspace_.as<std::byte>(), workspace_.bytes()});
  weights_.mark_filled();
  drafter_weights_.mark_filled();
}

void LoadedModel::load_constants(std::span<const Upload> uploads, size_t lasting_bytes) const {
  backend_->clear(workspace_.data(), lasting_bytes);
  for (const Upload& upload : uploads) {
    std::vector<std::byte> host(upload.bytes);
    upload.fill(host.data());
    // A copy from ordinary host memory has left its source by the time the call returns.
    backend_->copy({upload.to, host.data(), host.size()});
  }
  backend_->wait("loading");
}

void LoadedModel::run(std::span<const Step> steps, const Pass& pass, const std::string& prefix) const {
  for (const Step& step : steps) {
    if (!step.serves(pass)) continue;
    if (!step.stage) backend_->run(step, pass);
    if (!trace) continue;

    const Stage stage = step.stage.value_or(Stage{});
    const uint32_t rows = step.view(pass).rows;
    const size_t bytes = stage.width * sizeof(float);
    std::vector<float> values(size_t{rows} * stage.width);
    if (step.stage) backend_->copy({values.data(), stage.data, bytes, rows, bytes, stage.stride * sizeof(float)});
    // A fault then names its step.
    backend_->wait(("tracing " + step.name).c_str());
    if (step.stage) trace(prefix + step.name, stage.dtype, values.data(), rows, stage.width);
  }
}

void LoadedModel::send_pages(uint32_t lane, std::span<const uint32_t> pages, uint32_t position) const {
  const uint32_t first = divide_up(position, kPageTokens);
  if (first >= pages.size()) return;
  backend_->copy({program_.page_table + size_t{lane} * program_.pages_per_lane + first, &pages[first],
                  pages.subspan(first).size_bytes()});
}

}  // namespace tf::sdk
