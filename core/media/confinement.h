#pragma once

#include <filesystem>
#include <functional>

namespace tf::core {

// Calls `start` on a thread that, like any process it starts, can open no file but `program` and the system's programs
// and libraries, and those only to read. Where the kernel has no Landlock, nothing is enforced.
void start_confined(const std::filesystem::path& program, const std::function<void()>& start);

}  // namespace tf::core
