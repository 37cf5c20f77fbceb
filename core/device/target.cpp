#include "core/device/target.h"

#include <fmt/core.h>
#include <sched.h>

#include <algorithm>
#include <fstream>
#include <thread>
#include <utility>

#include "core/device/budget.h"
#include "core/device/runtime.h"
#include "core/util/error.h"

namespace tf::core {
namespace {

uint32_t usable_threads(uint32_t wish) {
  if (wish != 0) return wish;
  uint64_t threads = std::thread::hardware_concurrency();
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof(allowed), &allowed) == 0) threads = CPU_COUNT(&allowed);
  // A container may see every core, yet have time on only a few. With no quota the file starts with "max".
  uint64_t quota = 0;
  uint64_t period = 0;
  if (std::ifstream("/sys/fs/cgroup/cpu.max") >> quota >> period && period != 0) {
    threads = std::min(threads, quota / period);
  }
  return static_cast<uint32_t>(std::max<uint64_t>(threads, 1));
}

}  // namespace

Target cpu_target(uint32_t threads, std::string reason) {
  Target target;
  target.threads = usable_threads(threads);
  target.description = fmt::format("{} {}", target.threads, target.threads == 1 ? "thread" : "threads");
  target.reason = std::move(reason);
  return target;
}

Target choose_target(const std::string& wish, uint32_t threads) {
  if (wish == "cpu") return cpu_target(threads, "as asked");
  if (wish != "cuda" && wish != "auto") throw InputError(fmt::format("--target {} is not auto, cpu or cuda", wish));
  Target target;
  target.name = "cuda";
  target.threads = usable_threads(threads);
  if (find_cuda_card(target)) {
    target.reason = wish == "auto" ? "a GPU is present" : "as asked";
  } else if (wish == "auto") {
    return cpu_target(threads, target.reason);
  } else {
    target.description = "no card";
  }
  return target;
}

uint64_t expected_budget(const Target& target) {
  if (!target.can_open()) {
    throw InputError(
        fmt::format("cannot use --target cuda: {} (`plan` can do without, given --memory-gib)", target.reason));
  }
  if (target.is_cuda() && !target.integrated) return unopened_card_budget(target.card_bytes);
  return host_budget(available_host_bytes());
}

}  // namespace tf::core
