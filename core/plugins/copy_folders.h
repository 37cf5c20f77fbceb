// Where the private copies of plugins go.
#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

namespace tf::core {

// The temporary folders, the best first.
std::vector<std::string> candidate_folders();
// How the name of each folder that this process makes there starts.
std::string copy_prefix(pid_t process);
// Of a process that has ended: one that crashes or hangs as it loads a plugin leaves that copy behind.
void remove_copies_of(pid_t process) noexcept;

}  // namespace tf::core
