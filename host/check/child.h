// A plugin's code runs in a child process, so that a crash or a hang is a finding.
#pragma once

#include <functional>
#include <stdexcept>
#include <string>

#include "host/check/report.h"

namespace tf::check {

// Thrown by a check that the plugin gives no occasion for.
struct NotApplicable : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// The child's way to the report.
class Channel {
 public:
  using Deliver = std::function<void(const Message&)>;
  explicit Channel(Deliver deliver) : deliver_(std::move(deliver)) {}

  void add(Line line) const { deliver_({Message::Kind::kLine, std::move(line)}); }
  void send(Message::Kind kind, std::string text) const { deliver_({kind, {.evidence = std::move(text)}}); }
  // Names what is to blame if the child dies from here on.
  void begin(const std::string& name) const { send(Message::Kind::kBegin, name); }
  // One check of conformance: `body` returns its evidence, or throws what is wrong. Returns whether nothing was.
  bool check(const std::string& name, const std::function<std::string()>& body) const;

 private:
  Deliver deliver_;
};

using Work = std::function<void(const Channel&)>;

// The child is killed once it has said nothing for `patience` seconds. What `work` throws is thrown here, as an
// InputError. The caller has one thread and has not touched CUDA, since neither survives a fork.
void run_in_child(const Work& work, double patience, Report& report);

void run_in_process(const Work& work, Report& report);

}  // namespace tf::check
