#pragma once

#include "sdk/engine/device_buffer.h"
#include "sdk/ops/attention/cpu.h"
#include "sdk/targets/cpu/mixer.h"

namespace tf::sdk::cpu {

class AttentionMixer final : public Mixer {
 public:
  AttentionMixer(const Attention& attention, const Setting& setting);

  void run(const Pass& pass, Rows input, Rows output) override;
  // Only caches the rows' keys and values.
  void remember(const Pass& pass, Rows input);
  void list_state(const Prefix& prefix, Regions& regions) const override;

 private:
  void attend(ThreadPool& pool, const Run& run, Rows queries, Rows mixed) const;

  const Attention& attention_;
  DeviceBuffer memory_;
  KvPages cache_;
};

}  // namespace tf::sdk::cpu
