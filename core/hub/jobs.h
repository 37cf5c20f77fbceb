#pragma once

#include <atomic>
#include <cstddef>
#include <functional>

namespace tf::core {

// Calls `job` with each number below `count`, a few at a time, and `on_wait` a few times a second. The first failure is
// thrown once the running jobs have ended, which `failed` asks them to do.
void run_jobs(
    size_t count, const std::function<void(size_t, const std::atomic<bool>& failed)>& job,
    const std::function<void()>& on_wait = [] {});

}  // namespace tf::core
