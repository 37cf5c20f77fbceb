#include "core/plugins/language_instance.h"

#include <array>
#include <utility>

#include "core/util/abi_error.h"

namespace tf::core {

double LanguageInstance::count(CallTotals& totals, double started_at) const {
  const double seconds = now() - started_at;
  ++totals.calls;
  totals.seconds += seconds;
  return seconds;
}

template <typename Function, typename... Args>
void LanguageInstance::call(std::string_view name, Function function, Args... args) {
  if (!fault_.empty()) throw PluginError(TF_DEVICE_FAULT, fault_);
  const WatchedCall watch(setup_.callee, name);
  AbiError error;
  const tf_status status = function(args..., error.get());
  for (const auto& why_changed : setup_.weight_checks) {
    if (fault_ = why_changed(); !fault_.empty()) throw PluginError(TF_DEVICE_FAULT, fault_);
  }
  if (status == TF_OK) return;
  if (status == TF_DEVICE_FAULT) {
    end_worker(error.text(), true);
    fault_ = "device fault: " + error.text();
  }
  throw PluginError(status, fault_.empty() ? error.text() : fault_);
}

LanguageInstance::LanguageInstance(const InstanceSetup& setup, std::unique_ptr<DeviceLease> lease)
    : setup_(setup), lease_(std::move(lease)) {
  setup_.weight_checks.clear();  // a throw after `create` would leak the instance
  if (setup_.draft != nullptr) {
    call("create", setup_.draft->create, setup_.checkpoint, setup_.drafter, &lease_->abi(), &setup_.config, &instance_);
  } else {
    call("create", setup_.generate->create, setup_.checkpoint, &lease_->abi(), &setup_.config, &instance_);
  }
  setup_.weight_checks = setup.weight_checks;
}

LanguageInstance::~LanguageInstance() { unload({}); }

void LanguageInstance::exchange(LanguageInstance& other) {
  std::swap(setup_, other.setup_);
  std::swap(lease_, other.lease_);
  std::swap(instance_, other.instance_);
  std::swap(is_loaded_, other.is_loaded_);
  std::swap(fault_, other.fault_);
}

void LanguageInstance::unload(const std::string& fault) {
  const WatchedCall watch(setup_.callee, "destroy");
  if (std::exchange(is_loaded_, false)) setup_.generate->destroy(instance_);
  lease_->take_back();
  fault_ = fault;
}

void LanguageInstance::open_lane(uint32_t lane) { call("open_lane", setup_.generate->open_lane, instance_, lane); }

void LanguageInstance::close_lane(uint32_t lane) {
  const WatchedCall watch(setup_.callee, "close_lane");
  if (fault_.empty()) setup_.generate->close_lane(instance_, lane);
}

double LanguageInstance::prompt(uint32_t lane, std::span<const int32_t> tokens,
                                std::span<const uint16_t* const> embeddings) {
  const tf_piece piece{TF_PIECE_SIZE,
                       lane,
                       static_cast<uint32_t>(tokens.size()),
                       tokens.data(),
                       embeddings.empty() ? nullptr : embeddings.data(),
                       nullptr,
                       0};
  return run_pass(std::array{&piece}, {});
}

double LanguageInstance::run_pass(Pieces pieces, Windows windows) {
  const tf_generate& table = *setup_.generate;
  const auto window_count = static_cast<uint32_t>(windows.size());
  const std::lock_guard turn(lease_->turns());
  const double started_at = now();
  // A lone piece or a round is the same either way.
  if (has_passes() && pieces.size() + std::min(window_count, 1U) > 1) {
    call("submit_pass", table.submit_pass, instance_, pieces.data(), static_cast<uint32_t>(pieces.size()),
         windows.data(), window_count);
    call("collect", table.collect, instance_);
    mixed_passes_ += windows.empty() ? 0 : 1;
  } else {
    for (const tf_piece* piece : pieces) call("prompt", table.prompt, instance_, piece);
    if (!windows.empty()) {
      call("submit", table.submit, instance_, windows.data(), window_count);
      call("collect", table.collect, instance_);
    }
  }
  return windows.empty() ? now() - started_at : count(round_totals_, started_at);
}

void LanguageInstance::keep(uint32_t lane, uint32_t rows) {
  call("keep", setup_.generate->keep, instance_, lane, rows);
}

double LanguageInstance::propose(std::span<const tf_proposal* const> proposals) {
  if (setup_.draft == nullptr) throw PluginError(TF_BAD_ARGUMENT, "no drafter is loaded");
  const std::lock_guard turn(lease_->turns());
  const double started_at = now();
  call("propose", setup_.draft->propose, instance_, proposals.data(), static_cast<uint32_t>(proposals.size()));
  return count(proposal_totals_, started_at);
}

std::optional<tf_snapshot_info> LanguageInstance::describe_snapshots() {
  const tf_snapshot* table = setup_.snapshot;
  if (!fault_.empty() ||
      !has_functions(table, &tf_snapshot::describe, &tf_snapshot::measure, &tf_snapshot::save, &tf_snapshot::restore)) {
    return std::nullopt;
  }
  tf_snapshot_info info{};
  info.size = TF_SNAPSHOT_INFO_SIZE;
  const WatchedCall watch(setup_.callee, "describe");
  table->describe(instance_, &info);
  if (info.format_id == nullptr || info.numerics_id == nullptr || info.snap_lookahead > 1) return std::nullopt;
  return info;
}

uint64_t LanguageInstance::measure(uint32_t position) {
  if (!fault_.empty()) throw PluginError(TF_DEVICE_FAULT, fault_);
  const WatchedCall watch(setup_.callee, "measure");
  return setup_.snapshot->measure(instance_, position);
}

void LanguageInstance::save(uint32_t lane, const tf_snapshot_bytes& to) {
  call("save", setup_.snapshot->save, instance_, lane, &to);
}

void LanguageInstance::restore(uint32_t lane, uint32_t position, const tf_snapshot_bytes& from) {
  call("restore", setup_.snapshot->restore, instance_, lane, position, &from);
}

std::optional<std::string> LanguageInstance::layout_id() {
  const tf_handover* table = setup_.handover;
  if (!fault_.empty() ||
      !has_functions(table, &tf_handover::layout_id, &tf_handover::hand_over, &tf_handover::take_over)) {
    return std::nullopt;
  }
  const WatchedCall watch(setup_.callee, "layout_id");
  const char* id = table->layout_id(instance_);
  return id != nullptr ? std::optional<std::string>(id) : std::nullopt;
}

std::string LanguageInstance::hand_over() {
  std::string books;
  const tf_books_sink append = [](void* user, const void* data, uint64_t bytes) {
    static_cast<std::string*>(user)->append(static_cast<const char*>(data), bytes);
  };
  call("hand_over", setup_.handover->hand_over, instance_, append, &books);
  return books;
}

void LanguageInstance::take_over(const std::string& books) {
  call("take_over", setup_.handover->take_over, instance_, books.data(), books.size());
}

void LanguageInstance::read_counters(std::map<std::string, double>& counters) {
  if (!fault_.empty() || !has_functions(setup_.inspect, &tf_inspect::counters)) return;
  const auto record = [](void* user, const char* name, double value) {
    (*static_cast<std::map<std::string, double>*>(user))[name] = value;
  };
  const WatchedCall watch(setup_.callee, "counters");
  setup_.inspect->counters(instance_, record, &counters);
}

bool LanguageInstance::trace(tf_trace_sink sink, void* user) {
  if (!fault_.empty() || !has_functions(setup_.inspect, &tf_inspect::trace)) return false;
  setup_.inspect->trace(instance_, sink, user);
  return true;
}

}  // namespace tf::core
