// Where a worker shows its server which plugin calls are under way. The two share the memory, so the server can tell
// what hangs, and what was running at a crash. In a process with no board, nothing here has any effect.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <string_view>

namespace tf::core {

// Whose call it is, and what decides how long it may take.
struct Callee {
  enum class Pace : uint8_t { kCard, kProcessor, kProcessorJob };

  uint64_t build = 0;  // see build_key
  float weight_gib = 0;
  Pace pace = Pace::kCard;
};

// The first digits of a build id.
uint64_t build_key(std::string_view build_id);

struct CallBoard {
  // One for each thread that calls plugins, on a cache line of its own.
  struct alignas(64) Slot {
    // Set in `count` by a server that has given the call up. Its thread then never returns from it.
    static constexpr uint64_t kAbandoned = uint64_t{1} << 63;

    std::atomic<uint64_t> count;  // odd during a call; it changes whenever the thread gets on
    std::atomic<bool> is_taken;
    Callee callee;
    std::array<char, 24> call;  // "a round"
  };

  std::array<Slot, 256> slots;
  // While a new build is being tried and nothing that serves depends on it, so that its call may be abandoned.
  std::atomic<bool> is_rehearsing;
  std::atomic<bool> has_lost_device;
  std::array<char, 1024> last_words;
};

// Before any other thread starts.
void use_call_board(CallBoard* board);

// Shows a call on the board for as long as it lives.
class WatchedCall {
 public:
  WatchedCall(const Callee& callee, std::string_view call);
  WatchedCall(const WatchedCall&) = delete;
  WatchedCall& operator=(const WatchedCall&) = delete;
  ~WatchedCall();

 private:
  CallBoard::Slot* slot_;
};

// This thread's call is getting on, so its time starts again.
void note_call_progress();
void set_rehearsing(bool is_rehearsing);
// Ends a worker that can serve no more, so that its server starts another.
void end_worker(std::string_view reason, bool has_lost_device);

}  // namespace tf::core
