#pragma once

#include <memory>
#include <span>
#include <string>

#include "sdk/base/device_buffer.h"
#include "sdk/engine/plan.h"
#include "sdk/engine/run.h"

namespace tf::sdk {

// A model's program, with its memory taken and its weights in place.
class LoadedModel {
 public:
  // The model and the device outlive it.
  LoadedModel(const Model& model, const Target& target, const Plan& plan, const tf_device& device,
              const tf_generate_config& config);

  const Program& program() const { return program_; }
  Backend& backend() const { return *backend_; }

  // Queues the steps that serve the pass. While tracing it waits for each, and reports its stages after `prefix`.
  void run(std::span<const Step> steps, const Pass& pass, const std::string& prefix = {}) const;
  // Queues the page table's entries for a lane's pages that begin at `position` or later.
  void send_pages(uint32_t lane, std::span<const uint32_t> pages, uint32_t position) const;

  // Block i reports "block.i.output", the residual stream after it, and before that its own stages, such as a MoE's
  // "block.i.experts" (I32 [rows, top_k], best first). A drafter's are listed in sdk/drafters/README.md.
  TraceSink trace;

 private:
  void load_weights();
  void load_constants(std::span<const Upload> uploads, size_t lasting_bytes) const;

  DeviceBuffer weights_;
  DeviceBuffer drafter_weights_;
  DeviceBuffer workspace_;
  DeviceBuffer lane_state_;
  DeviceBuffer page_pool_;
  Program program_;
  std::unique_ptr<Backend> backend_;  // last, so that its work ends before any memory goes
};

}  // namespace tf::sdk
