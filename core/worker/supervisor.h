#pragma once

#include <condition_variable>
#include <deque>
#include <filesystem>
#include <mutex>
#include <thread>

#include "core/media/cancel.h"
#include "core/worker/catalog.h"
#include "core/worker/ledger.h"
#include "core/worker/next_turns.h"

namespace tf::core {

class Watchdog;

struct WorkerHealth {
  struct Restart {
    int64_t time = 0;  // Unix
    std::string kind;
    std::string cause;
  };

  pid_t id = 0;  // 0 between two workers
  bool is_up = false;
  std::map<std::string, uint64_t> restarts;  // by kind
  std::deque<Restart> last_restarts;
};

// The server's side of the worker, which holds the plugins, the device and the lanes. It keeps one running, and has a
// new one go on with all that was open when the last crashed, hung or was killed. Any thread may call the methods.
class Supervisor {
 public:
  // Returns when the first worker has loaded the models, and otherwise throws why it has not.
  Supervisor(const std::vector<std::filesystem::path>& plugin_folders, const std::vector<ModelOptions>& models,
             const ReloadOptions& options);
  ~Supervisor() { stop(); }
  // Finishes every open request as cancelled, and waits for the worker to exit.
  void stop();

  const std::vector<ModelSource>& models() const { return models_; }
  const Catalog& catalog() const { return catalog_; }
  std::shared_ptr<const Roster> roster() const;
  // Its totals are over all workers. It has a fault if the model can serve no more.
  EngineStatus status(uint32_t model) const;
  WorkerHealth health() const;

  // The requests have passed check_request. Their callbacks run on the supervisor's thread and must be quick; what
  // on_token returns is ignored, as only a reply's terms can stop it. If this throws, no callback runs.
  std::vector<RequestHandle> submit(std::vector<ReplyOrder> orders);
  // Waits for a job's answer, and throws what the job does.
  wire::Packet run_job(Subject subject, wire::Packet body, const IsCancelled& is_cancelled);
  // One thread at a time. Waits, and throws why the old build stays. `is_superseded` is asked now and then.
  Replaced replace(Replacement replacement, bool is_rollback, const std::function<bool()>& is_superseded);

 private:
  struct Swap {
    Replacement replacement;
    std::shared_ptr<const wire::Packet> body;  // encoded by the caller, since a build is tens of MB
    bool is_rollback = false;
    std::atomic<bool> is_superseded = false;
    uint64_t message = 0;  // once it is sent
    std::promise<std::variant<Replaced, Failure>> outcome;
  };

  void run();
  // Nothing if it was told to stop.
  std::optional<WorkerEnd> run_worker();
  std::optional<WorkerEnd> attend(WorkerProcess& worker);
  std::optional<WorkerEnd> watch(Watchdog& watchdog);
  // Waits a little for `descriptor` or for news, and takes the inbox in. False once it is to stop.
  bool wait(int descriptor);
  void wake() const;
  bool is_stopping() const;
  void send_due(WorkerProcess& worker);
  std::optional<WorkerEnd> take(Message message);
  std::optional<WorkerEnd> take_load(const Answer& answer);
  void take_swap(const Answer& answer);
  // The one that the worker is trying; null if there is none.
  KeptBuild tried_build() const;
  void end_swap(std::variant<Replaced, Failure> outcome);
  void publish();

  // Returns the seconds to wait before the next worker.
  double recover(const WorkerEnd& end);
  // Sets aside the build that is to blame, a new one or one that replies are ending on, and returns it; or null.
  KeptBuild blame_build(const WorkerEnd& end);
  std::string describe(const WorkerEnd& end) const;

  const ReloadOptions options_;
  std::vector<KeptBuild> found_builds_;  // for the first worker
  std::vector<ModelSource> models_;
  Catalog catalog_;
  std::promise<std::optional<Failure>> started_;
  const Descriptor wake_;

  mutable std::mutex mutex_;
  std::condition_variable health_changed_;
  uint64_t last_id_ = 1;
  Tasks inbox_;
  std::vector<wire::Packet> turns_inbox_;
  std::shared_ptr<Swap> swap_inbox_;
  bool is_stopping_ = false;
  std::shared_ptr<const Roster> roster_;
  std::vector<EngineStatus> statuses_;
  WorkerHealth health_;
  std::string fault_;  // why it has given up

  // The thread's own. It alone changes `roster_`, `health_` and `fault_`, so it reads those with no lock.
  NextTurns next_turns_;
  Ledger ledger_;
  std::shared_ptr<Swap> swap_;
  std::vector<wire::Packet> turns_;
  std::vector<EngineStatus> reported_;     // by the present worker
  std::vector<EngineStatus> past_totals_;  // of those before it
  double up_since_ = 0;
  bool has_hung_thread_ = false;
  uint32_t futile_workers_ = 0;  // in a row: those that soon went, with no task having advanced
  uint32_t failed_starts_ = 0;   // in a row
  std::thread thread_;
};

}  // namespace tf::core
