#include "core/models/reload/trial.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <optional>
#include <vector>

#include "core/checkpoint/checkpoint.h"
#include "core/models/plan/latent_plan.h"
#include "core/models/plan/tower_plan.h"
#include "core/util/descriptor.h"

namespace tf::core {
namespace {

using Clock = std::chrono::steady_clock;

// The child's last line. A plugin that calls exit(0) has not passed.
constexpr std::string_view kPassed = "the trial is passed";
constexpr size_t kWordsPerUse = 4;
constexpr size_t kKeptOutput = 4096;

// This program again, with its output in a pipe. It does not outlive the object.
class Child {
 public:
  explicit Child(std::vector<std::string> words) {
    std::vector<char*> arguments;
    arguments.reserve(words.size() + 1);
    for (std::string& word : words) arguments.push_back(word.data());
    arguments.push_back(nullptr);
    std::array<int, 2> ends{};
    if (pipe2(ends.data(), O_CLOEXEC) != 0) refuse(errno);
    pipe_ = Descriptor(ends[0]);
    const Descriptor childs_end(ends[1]);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDERR_FILENO);
    const int failure = posix_spawn(&id_, "/proc/self/exe", &actions, nullptr, arguments.data(), environ);
    posix_spawn_file_actions_destroy(&actions);
    if (failure != 0) refuse(failure);
  }
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;

  ~Child() {
    if (status_) return;
    kill(id_, SIGKILL);
    while (waitpid(id_, nullptr, 0) < 0 && errno == EINTR) {
    }
  }

  // Its status as waitpid gives it; nothing if it still runs at the deadline.
  std::optional<int> wait_until(Clock::time_point deadline) {
    while (!status_ && Clock::now() < deadline) {
      read_some(has_closed_ ? 1 : 50);
      if (int status = 0; waitpid(id_, &status, WNOHANG) == id_) status_ = status;
    }
    while (status_ && Clock::now() < deadline && read_some(0)) {
    }
    return status_;
  }

  std::string last_line() const {
    const std::string text = output_.substr(0, output_.find_last_not_of('\n') + 1);
    return text.substr(text.rfind('\n') + 1);
  }

 private:
  [[noreturn]] static void refuse(int error) {
    throw InputError(fmt::format("no process can be started to try it: {}", std::strerror(error)));
  }

  bool read_some(int patience_ms) {
    pollfd wanted{has_closed_ ? -1 : pipe_.get(), POLLIN, 0};
    if (poll(&wanted, 1, patience_ms) <= 0) return false;
    std::array<char, kKeptOutput> bytes{};
    const ssize_t count = read(pipe_.get(), bytes.data(), bytes.size());
    has_closed_ = count == 0;
    if (count <= 0) return false;
    output_.append(bytes.data(), static_cast<size_t>(count));
    if (output_.size() > kKeptOutput) output_.erase(0, output_.size() - kKeptOutput);
    return true;
  }

  pid_t id_ = 0;
  Descriptor pipe_;
  bool has_closed_ = false;
  std::string output_;
  std::optional<int> status_;
};

// Only a crash or a hang counts here. The server asks again, and reports a refusal if the plugin's turn comes.
void let_plan(const std::shared_ptr<const Plugin>& plugin, std::span<char* const> use) {
  try {
    const std::string_view capability = use[0];
    PluginPlan start{std::make_shared<const Checkpoint>(use[1]), plugin, {}};
    start.target.name = use[2];
    start.target.compute_capability = static_cast<uint32_t>(std::stoul(use[3]));
    if (plugin->refusal(start.checkpoint->abi(), use[0])) return;
    const auto ask = [](auto plan) { ask_plugin(plan); };
    const tf_latent_config config{TF_LATENT_CONFIG_SIZE, TF_LATENT_ENCODE | TF_LATENT_DECODE, TF_PRECISION_FP32,
                                  kUsualLatentPixels};
    if (capability == TF_GENERATE) ask(ModelPlan{start});
    if (capability == TF_VISION) ask(TowerPlan{start});
    if (capability == TF_LATENT) ask(LatentPlan{start, config});
  } catch (const std::runtime_error&) {
    return;
  }
}

}  // namespace

void try_in_child(const std::string& name, const std::filesystem::path& copy, std::span<const PluginUse> uses,
                  std::chrono::duration<double> limit) {
  std::vector<std::string> words = {"tf-host", std::string(kTrialFlag), name, copy};
  for (const PluginUse& use : uses) {
    words.insert(words.end(), {use.capability, use.checkpoint->path(), use.target.name,
                               std::to_string(use.target.compute_capability)});
  }
  Child child(std::move(words));
  const std::optional<int> status = child.wait_until(Clock::now() + std::chrono::duration_cast<Clock::duration>(limit));
  if (!status) throw InputError(fmt::format("it hung in its trial: it was not done after {:g} s", limit.count()));
  const std::string said = child.last_line();
  const std::string aside = said.empty() || said == kPassed ? "" : ": " + said;
  if (WIFSIGNALED(*status)) {
    throw InputError(fmt::format("it crashed in its trial ({}){}", strsignal(WTERMSIG(*status)), aside));
  }
  if (WEXITSTATUS(*status) == 0 && said == kPassed) return;
  if (WEXITSTATUS(*status) == EXIT_FAILURE && !aside.empty()) throw InputError(said);
  throw InputError(fmt::format("it ended its trial's process with status {}{}", WEXITSTATUS(*status), aside));
}

int run_trial(std::span<char* const> arguments) {
  const rlimit no_core_file{0, 0};
  setrlimit(RLIMIT_CORE, &no_core_file);
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  try {
    if (arguments.size() < 2) throw InputError(fmt::format("{} is for the server's own use", kTrialFlag));
    PluginInfo info;
    info.name = arguments[0];
    const auto plugin = std::make_shared<const Plugin>(info, arguments[1]);
    for (size_t i = 2; i + kWordsPerUse <= arguments.size(); i += kWordsPerUse) {
      let_plan(plugin, arguments.subspan(i, kWordsPerUse));
    }
  } catch (const std::exception& error) {
    fmt::print("\n{}\n", error.what());
    return EXIT_FAILURE;
  }
  fmt::print("\n{}\n", kPassed);
  // A library that stays mapped may print as it is destroyed.
  std::fflush(stdout);
  _exit(EXIT_SUCCESS);
}

}  // namespace tf::core
