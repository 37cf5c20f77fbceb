#include "core/lanes/generator.h"

#include <utility>

#include "core/util/abi_error.h"

namespace tf::core {

template <typename Function, typename... Args>
void Generator::call(Function function, Args... args) {
  if (!fault_.empty()) throw PluginError(TF_DEVICE_FAULT, fault_);
  AbiError error;
  const tf_status status = function(args..., error.get());
  if (status == TF_OK) return;
  if (status == TF_DEVICE_FAULT) fault_ = "device fault: " + error.text();
  throw PluginError(status, fault_.empty() ? error.text() : fault_);
}

Generator::Generator(const GeneratorSetup& setup, std::unique_ptr<DeviceLease> lease)
    : setup_(setup), lease_(std::move(lease)) {
  call(setup_.generate->create, setup_.checkpoint, &lease_->abi(), &setup_.config, &instance_);
}

Generator::~Generator() { setup_.generate->destroy(instance_); }

void Generator::open_lane(uint32_t lane) { call(setup_.generate->open_lane, instance_, lane); }

void Generator::close_lane(uint32_t lane) {
  if (fault_.empty()) setup_.generate->close_lane(instance_, lane);
}

void Generator::prompt(uint32_t lane, std::span<const int32_t> tokens) {
  const tf_piece piece{TF_PIECE_SIZE, lane, static_cast<uint32_t>(tokens.size()), tokens.data()};
  call(setup_.generate->prompt, instance_, &piece);
}

void Generator::run_round(std::span<const tf_window* const> windows) {
  call(setup_.generate->submit, instance_, windows.data(), static_cast<uint32_t>(windows.size()));
  call(setup_.generate->collect, instance_);
}

void Generator::keep(uint32_t lane, uint32_t rows) { call(setup_.generate->keep, instance_, lane, rows); }

void Generator::read_counters(std::map<std::string, double>& counters) {
  const tf_inspect* inspect = setup_.inspect;
  if (!fault_.empty() || inspect == nullptr || !TF_HAS(inspect, tf_inspect, counters) || inspect->counters == nullptr)
    return;
  const auto record = [](void* user, const char* name, double value) {
    (*static_cast<std::map<std::string, double>*>(user))[name] = value;
  };
  inspect->counters(instance_, record, &counters);
}

bool Generator::trace(tf_trace_sink sink, void* user) {
  const tf_inspect* inspect = setup_.inspect;
  if (!fault_.empty() || inspect == nullptr || !TF_HAS(inspect, tf_inspect, trace) || inspect->trace == nullptr)
    return false;
  inspect->trace(instance_, sink, user);
  return true;
}

}  // namespace tf::core
