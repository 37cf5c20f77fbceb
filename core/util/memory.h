#pragma once

#include <chrono>
#include <new>
#include <thread>

namespace tf::core {

// False if an allocation failed in `work`.
template <typename Work>
bool unless_out_of_memory(const Work& work) {
  try {
    work();
    return true;
  } catch (const std::bad_alloc&) {
    return false;
  }
}

// Runs `work` again after each failed allocation, once other threads have had time to free something. It is for the
// loop of a thread that serves many requests, and so must outlive any one's failure.
template <typename Work>
void retry_while_out_of_memory(const Work& work) {
  while (!unless_out_of_memory(work)) std::this_thread::sleep_for(std::chrono::milliseconds(10));
}

// Gives the heap's free pages back to the system every two seconds, for as long as the result lives. Left to itself,
// glibc keeps the peak of each thread's arena.
[[nodiscard]] std::jthread return_freed_memory();

}  // namespace tf::core
