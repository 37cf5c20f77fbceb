#include "core/util/memory.h"

#include <malloc.h>

#include <condition_variable>
#include <mutex>

namespace tf::core {

std::jthread return_freed_memory() {
  // malloc_trim spares the top of each thread's arena, where by default up to 64 MiB stay. Fixing that size also stops
  // glibc from raising the size at which a block is mapped apart, so that one is set as well.
  constexpr int kKeptBytes = 2 << 20;
  mallopt(M_TRIM_THRESHOLD, kKeptBytes);
  mallopt(M_MMAP_THRESHOLD, kKeptBytes);
  // Small blocks in the fast bins would keep that top from forming until malloc_trim merges them, too late to free it.
  mallopt(M_MXFAST, 0);
  return std::jthread([](const std::stop_token& stop) {
    std::mutex mutex;
    std::condition_variable_any stopped;
    std::unique_lock lock(mutex);
    while (!stopped.wait_for(lock, stop, std::chrono::seconds(2), [&] { return stop.stop_requested(); }))
      malloc_trim(0);
  });
}

}  // namespace tf::core
