#include "host/check/child.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <climits>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <optional>
#include <system_error>

#include "core/util/error.h"

namespace tf::check {
namespace {

// A message as one packet of a pipe's atomic size.
struct Packet {
  Message::Kind kind;
  uint32_t verdict;
  double seconds;
  std::array<char, 48> gate;
  std::array<char, 960> name;
  std::array<char, 3072> evidence;
};
static_assert(sizeof(Packet) <= PIPE_BUF);

void write_message(int pipe, const Message& message) {
  Packet packet{message.kind, message.line.verdict, message.line.seconds, {}, {}, {}};
  const auto put = [](const std::string& text, auto& field) { text.copy(field.data(), field.size() - 1); };
  put(message.line.gate, packet.gate);
  put(message.line.name, packet.name);
  put(message.line.evidence, packet.evidence);
  while (write(pipe, &packet, sizeof(packet)) < 0 && errno == EINTR) continue;
}

// Nothing once the child has gone, or when it has been silent for too long.
std::optional<Message> read_message(int pipe, double patience, bool& hung) {
  pollfd wanted{pipe, POLLIN, 0};
  int ready = 0;
  while ((ready = poll(&wanted, 1, static_cast<int>(patience * 1000))) < 0 && errno == EINTR) continue;
  hung = ready == 0;
  Packet packet{};
  if (hung || read(pipe, &packet, sizeof(packet)) != sizeof(packet)) return std::nullopt;
  const auto text = [](const auto& field) { return std::string(field.data(), strnlen(field.data(), field.size())); };
  return Message{packet.kind,
                 {packet.verdict, text(packet.gate), text(packet.name), text(packet.evidence), packet.seconds}};
}

[[noreturn]] void be_child(const Work& work, int pipe) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  // What a plugin prints must not land in the report.
  dup2(STDERR_FILENO, STDOUT_FILENO);
  const Channel channel([pipe](const Message& message) { write_message(pipe, message); });
  try {
    work(channel);
  } catch (const std::exception& error) {
    channel.send(Message::Kind::kError, error.what());
  }
  channel.begin("exit");
  channel.send(Message::Kind::kDone, "");
  std::exit(0);
}

// Empty for a child that ended well.
std::string cause_of_death(int status, bool done) {
  if (WIFSIGNALED(status)) return fmt::format("it crashed: {}", strsignal(WTERMSIG(status)));
  if (done && WEXITSTATUS(status) == 0) return {};
  return fmt::format("it ended the process, with status {}", WEXITSTATUS(status));
}

}  // namespace

bool Channel::check(const std::string& name, const std::function<std::string()>& body) const {
  begin(name);
  try {
    add({TF_VERDICT_PASS, kConformanceGate, name, body()});
  } catch (const NotApplicable& reason) {
    add({TF_VERDICT_NOT_APPLICABLE, kConformanceGate, name, reason.what()});
  } catch (const std::exception& error) {
    add({TF_VERDICT_FAIL, kConformanceGate, name, error.what()});
    return false;
  }
  return true;
}

void run_in_child(const Work& work, double patience, Report& report) {
  std::array<int, 2> ends{};
  std::fflush(nullptr);
  const pid_t child = pipe2(ends.data(), O_CLOEXEC) == 0 ? fork() : -1;
  if (child < 0) throw std::system_error(errno, std::generic_category(), "no child process could be started");
  close(ends[child == 0 ? 0 : 1]);
  if (child == 0) be_child(work, ends[1]);

  std::string doing = "start";
  std::optional<std::string> error;
  bool done = false;
  bool hung = false;
  while (const std::optional<Message> message = read_message(ends[0], patience, hung)) {
    if (message->kind == Message::Kind::kBegin) doing = message->line.evidence;
    if (message->kind == Message::Kind::kError) error = message->line.evidence;
    done = done || message->kind == Message::Kind::kDone;
    report.take(*message);
  }
  close(ends[0]);
  if (hung) kill(child, SIGKILL);
  int status = 0;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) continue;

  if (error) throw core::InputError(*error);
  const std::string cause =
      hung ? fmt::format("it hung: nothing came for {} s (see --timeout)", patience) : cause_of_death(status, done);
  if (!cause.empty()) report.add({TF_VERDICT_FAIL, kConformanceGate, doing, cause});
}

void run_in_process(const Work& work, Report& report) {
  work(Channel([&report](const Message& message) { report.take(message); }));
}

}  // namespace tf::check
