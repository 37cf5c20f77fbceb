#include "core/media/child.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include <array>
#include <csignal>
#include <cstdlib>
#include <system_error>

#include "core/media/confinement.h"
#include "core/util/ascii.h"

namespace tf::core {
namespace {

using Clock = std::chrono::steady_clock;

constexpr size_t kKeptErrorBytes = 4096;
constexpr int kPipeBytes = 1 << 20;
constexpr int kPollMilliseconds = 50;

[[noreturn]] void fail(const char* what, int code = errno) {
  throw std::system_error(code, std::generic_category(), what);
}

struct Pipe {
  Descriptor ours;
  Descriptor theirs;
};

Pipe open_pipe() {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) fail("cannot open a pipe");
  return {Descriptor(ends[0]), Descriptor(ends[1])};
}

// posix_spawn cannot set limits, and fork would copy the page tables of a whole model: so a shell sets them. The one
// on processor time ends a child that outlives us.
std::vector<std::string> limited(const std::vector<std::string>& command, const ChildLimits& limits) {
  const auto seconds = std::chrono::ceil<std::chrono::seconds>(limits.deadline - Clock::now()).count();
  std::vector<std::string> words = {
      "/bin/sh", "-c",
      fmt::format("{{ ulimit -c 0; ulimit -f 0; ulimit -d {}; ulimit -t {}; }} 2>&-; exec \"$@\"",
                  limits.memory_bytes / 1024, (std::max<int64_t>(seconds, 0) + 1) * (limits.threads + 1)),
      "sh"};
  words.insert(words.end(), command.begin(), command.end());
  return words;
}

std::vector<std::string> bare_environment() {
  // Some builds of ffmpeg load OpenBLAS, which would reserve memory for every core.
  std::vector<std::string> settings = {"OPENBLAS_NUM_THREADS=1"};
  for (const char* name : {"PATH", "LD_LIBRARY_PATH"}) {
    if (const char* value = std::getenv(name)) settings.push_back(fmt::format("{}={}", name, value));
  }
  return settings;
}

std::vector<char*> pointers_to(std::vector<std::string>& words) {
  std::vector<char*> pointers(words.size() + 1);
  for (size_t i = 0; i < words.size(); ++i) pointers[i] = words[i].data();
  return pointers;
}

class Process {
 public:
  Process(std::vector<std::string> command, const std::array<int, 3>& standard_streams) {
    std::vector<std::string> environment = bare_environment();
    const std::vector<char*> words = pointers_to(command);
    const std::vector<char*> settings = pointers_to(environment);

    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    for (int i = 0; i < 3; ++i) posix_spawn_file_actions_adddup2(&actions, standard_streams[i], i);
    posix_spawn_file_actions_addclosefrom_np(&actions, 3);
    // In a session of its own, the terminal's Ctrl-C does not end it while the server drains.
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETSIGMASK);
    sigset_t signals;
    sigemptyset(&signals);
    posix_spawnattr_setsigmask(&attributes, &signals);
    sigfillset(&signals);
    posix_spawnattr_setsigdefault(&attributes, &signals);

    const int code = posix_spawn(&id_, words.front(), &actions, &attributes, words.data(), settings.data());
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    if (code != 0) fail("cannot start a process", code);
  }
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process() {
    if (ended_) return;
    kill(-id_, SIGKILL);
    while (waitpid(id_, nullptr, 0) < 0 && errno == EINTR) continue;
  }

  // Does not wait.
  std::optional<ChildEnd::Kind> end() {
    int status = 0;
    ended_ = waitpid(id_, &status, WNOHANG) != 0;
    if (!ended_) return std::nullopt;
    if (WIFSIGNALED(status)) return ChildEnd::Kind::kCrashed;
    return WEXITSTATUS(status) == 0 ? ChildEnd::Kind::kSucceeded : ChildEnd::Kind::kFailed;
  }

 private:
  pid_t id_ = 0;
  bool ended_ = false;
};

// What is ready, if anything. At the stream's end, poll is told to pass over it.
std::string_view read_ready(pollfd& stream, std::string& buffer) {
  if (stream.revents == 0) return {};
  const ssize_t count = read(stream.fd, buffer.data(), buffer.size());
  if (count < 0 && errno != EINTR) fail("cannot read from a process");
  if (count == 0) stream.fd = -1;
  return {buffer.data(), static_cast<size_t>(std::max<ssize_t>(count, 0))};
}

}  // namespace

Descriptor sealed_file(std::string_view bytes) {
  Descriptor file(memfd_create("clip", MFD_CLOEXEC | MFD_ALLOW_SEALING));
  if (!file.is_open() || !file.write_all(bytes) ||
      fcntl(file.get(), F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_GROW | F_SEAL_SHRINK | F_SEAL_SEAL) != 0) {
    fail("cannot hold a file in memory");
  }
  return file;
}

std::optional<std::string> find_program(std::string_view name) {
  const char* variable = std::getenv("PATH");
  for (std::string_view folders = variable != nullptr ? variable : "/usr/local/bin:/usr/bin"; !folders.empty();) {
    std::string path = fmt::format("{}/{}", take_until(folders, ':'), name);
    if (access(path.c_str(), X_OK) == 0) return path;
  }
  return std::nullopt;
}

ChildEnd run_child(const std::vector<std::string>& command, const Descriptor& input, const ChildLimits& limits,
                   const std::function<void(std::string_view)>& on_output, const IsCancelled& is_cancelled) {
  Pipe output = open_pipe();
  Pipe errors = open_pipe();
  fcntl(output.ours.get(), F_SETPIPE_SZ, kPipeBytes);  // only faster, so it may fail
  std::optional<Process> process;
  start_confined(command.front(), [&] {
    process.emplace(limited(command, limits), std::array{input.get(), output.theirs.get(), errors.theirs.get()});
  });
  output.theirs = Descriptor();
  errors.theirs = Descriptor();

  std::string said;
  std::string buffer(kPipeBytes, '\0');
  std::array<pollfd, 2> streams = {{{output.ours.get(), POLLIN, 0}, {errors.ours.get(), POLLIN, 0}}};
  while (Clock::now() < limits.deadline) {
    throw_if_cancelled(is_cancelled);
    const bool closed = streams[0].fd < 0 && streams[1].fd < 0;
    if (closed) {
      if (const std::optional<ChildEnd::Kind> kind = process->end()) return {*kind, said};
    }
    if (poll(streams.data(), streams.size(), closed ? 1 : kPollMilliseconds) <= 0) continue;
    if (const std::string_view bytes = read_ready(streams[0], buffer); !bytes.empty()) on_output(bytes);
    said += read_ready(streams[1], buffer).substr(0, kKeptErrorBytes - said.size());
  }
  return {ChildEnd::Kind::kTimedOut, said};
}

}  // namespace tf::core
