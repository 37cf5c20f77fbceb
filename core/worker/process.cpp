#include "core/worker/process.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <array>
#include <csignal>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <sstream>
#include <system_error>
#include <thread>

#include "core/plugins/copy_folders.h"
#include "core/worker/protocol.h"

namespace tf::core {
namespace {

// It names the running program even when its file has been replaced.
constexpr const char* kOwnProgram = "/proc/self/exe";
constexpr const char* kName = "tf-host-worker";
// A terminal or a supervisor sends these to the whole group, and they are the server's to act on.
constexpr std::array kServersSignals = {SIGHUP, SIGINT, SIGTERM};

void require(bool has_worked) {
  if (!has_worked) throw std::system_error(errno, std::generic_category());
}

sigset_t servers_signals() {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int number : kServersSignals) sigaddset(&signals, number);
  return signals;
}

CallBoard* map_board(int descriptor) {
  void* memory = mmap(nullptr, sizeof(CallBoard), PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
  require(memory != MAP_FAILED);
  return static_cast<CallBoard*>(memory);
}

// So that giving the worker one descriptor cannot overwrite the other.
Descriptor out_of_the_way(const Descriptor& descriptor) {
  Descriptor copy(fcntl(descriptor.get(), F_DUPFD_CLOEXEC, kBoardDescriptor + 1));
  require(copy.is_open());
  return copy;
}

pid_t spawn(const Descriptor& socket, const Descriptor& board) {
  std::vector<std::string> words = worker_wrapper();
  const bool is_wrapped = !words.empty();
  words.emplace_back(is_wrapped ? std::filesystem::read_symlink(kOwnProgram).string() : kName);
  words.emplace_back(kWorkerFlag);
  std::vector<char*> arguments;
  arguments.reserve(words.size() + 1);
  for (std::string& word : words) arguments.push_back(word.data());
  arguments.push_back(nullptr);

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, socket.get(), kChannelDescriptor);
  posix_spawn_file_actions_adddup2(&actions, board.get(), kBoardDescriptor);
  posix_spawn_file_actions_addclosefrom_np(&actions, kBoardDescriptor + 1);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  const sigset_t held_back = servers_signals();  // until the worker ignores them
  posix_spawnattr_setsigmask(&attributes, &held_back);
  posix_spawnattr_setflags(&attributes, is_wrapped ? 0 : POSIX_SPAWN_SETSIGMASK);
  pid_t id = 0;
  const int failure =
      posix_spawnp(&id, is_wrapped ? arguments.front() : kOwnProgram, &actions, &attributes, arguments.data(), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (failure != 0) throw std::system_error(failure, std::generic_category(), words.front());
  return id;
}

template <size_t kSize>
std::string text_of(const std::array<char, kSize>& text) {
  return {text.data(), strnlen(text.data(), kSize)};
}

}  // namespace

std::vector<std::string> worker_wrapper() {
  const char* text = std::getenv("TF_WORKER_WRAPPER");
  std::istringstream words(text != nullptr ? text : "");
  return {std::istream_iterator<std::string>(words), {}};
}

WorkerProcess::WorkerProcess() {
  const Descriptor memory(memfd_create("tf-host-calls", MFD_CLOEXEC));
  require(memory.is_open() && ftruncate(memory.get(), sizeof(CallBoard)) == 0);
  board_.reset(map_board(memory.get()), [](CallBoard* board) { munmap(board, sizeof(CallBoard)); });
  std::array<int, 2> ends{};
  require(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) == 0);
  const Descriptor workers_end(ends[1]);
  channel_ = std::make_unique<Channel>(Descriptor(ends[0]));
  id_ = spawn(out_of_the_way(workers_end), out_of_the_way(memory));
}

WorkerProcess::~WorkerProcess() {
  if (!has_exited()) kill(id_, SIGKILL);
  channel_->shut_down();
  exits_within(std::chrono::minutes(1));  // one that is stuck in a driver may never
  remove_copies_of(id_);
}

void WorkerProcess::send(Subject subject, uint64_t id, std::shared_ptr<const wire::Packet> body) {
  sender_.post([this, subject, id, body = std::move(body)] { channel_->send(subject, id, *body); });
}

void WorkerProcess::send(Subject subject, uint64_t id, wire::Packet body) {
  send(subject, id, std::make_shared<const wire::Packet>(std::move(body)));
}

bool WorkerProcess::has_exited() {
  if (int status = 0; !status_ && waitpid(id_, &status, WNOHANG) != 0) status_ = status;
  return status_.has_value();
}

bool WorkerProcess::exits_within(std::chrono::milliseconds patience) {
  const auto deadline = std::chrono::steady_clock::now() + patience;
  while (!has_exited() && std::chrono::steady_clock::now() < deadline) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  return has_exited();
}

bool WorkerProcess::is_being_debugged() const {
  std::ifstream status(fmt::format("/proc/{}/status", id_));
  for (std::string word; status >> word;) {
    if (word == "TracerPid:") return status >> word && word != "0";
  }
  return false;
}

WorkerEnd WorkerProcess::reap(std::chrono::milliseconds patience) {
  using Kind = WorkerEnd::Kind;
  const bool has_ended = exits_within(patience);
  const int status = status_.value_or(0);
  WorkerEnd end{Kind::kCrash, fmt::format("exited with status {}", WEXITSTATUS(status))};
  if (const std::string words = text_of(board_->last_words); !words.empty()) {
    end = board_->has_lost_device ? WorkerEnd{Kind::kDevice, fmt::format("had a device fault ({})", words)}
                                  : WorkerEnd{Kind::kCrash, fmt::format("gave up ({})", words)};
  } else if (!has_ended) {
    end = {Kind::kHang, "closed its socket and did not exit"};
  } else if (WIFSIGNALED(status)) {
    end = WTERMSIG(status) == SIGKILL
              ? WorkerEnd{Kind::kKill, "was killed"}
              : WorkerEnd{Kind::kCrash, fmt::format("crashed ({})", strsignal(WTERMSIG(status)))};
  }
  for (const CallBoard::Slot& slot : board_->slots) {
    const uint64_t count = slot.count;
    if (count % 2 == 1 && count < CallBoard::Slot::kAbandoned)
      end.calls.push_back({slot.callee.build, text_of(slot.call)});
  }
  return end;
}

Descriptor attach_to_server() {
  struct stat socket {};
  struct stat board {};
  if (fstat(kChannelDescriptor, &socket) != 0 || !S_ISSOCK(socket.st_mode) || fstat(kBoardDescriptor, &board) != 0 ||
      board.st_size != sizeof(CallBoard)) {
    throw std::runtime_error(fmt::format("{} is for tf-host's own use", kWorkerFlag));
  }
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  prctl(PR_SET_NAME, kName);
  for (const int number : kServersSignals) std::signal(number, SIG_IGN);
  std::signal(SIGPIPE, SIG_IGN);
  const sigset_t held_back = servers_signals();
  sigprocmask(SIG_UNBLOCK, &held_back, nullptr);
  use_call_board(map_board(Descriptor(kBoardDescriptor).get()));
  fcntl(kChannelDescriptor, F_SETFD, FD_CLOEXEC);
  return Descriptor(kChannelDescriptor);
}

}  // namespace tf::core
