#include "sdk/model/custom_mixer.h"

namespace tf::sdk::cpu {

MixerBytes measure(const Custom& custom) { return custom->measure_cpu(); }

std::unique_ptr<Mixer> lower(const Custom& custom, const Setting& setting) { return custom->lower_cpu(setting); }

}  // namespace tf::sdk::cpu
