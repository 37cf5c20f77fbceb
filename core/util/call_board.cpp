#include "core/util/call_board.h"

#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <cstdlib>

namespace tf::core {
namespace {

using Slot = CallBoard::Slot;

CallBoard* the_board = nullptr;

struct Claim {
  Claim() {
    for (Slot& each : the_board->slots) {
      if (each.is_taken.exchange(true)) continue;
      slot = &each;
      break;
    }
  }
  Claim(const Claim&) = delete;
  Claim& operator=(const Claim&) = delete;
  ~Claim() {
    if (slot == nullptr) return;
    // Only exit() ends a thread in mid-call. Its handlers would stop CUDA under the other threads, whose errors would
    // then be given as the cause; the handler that was added last runs first.
    if (slot->count % 2 == 1) on_exit([](int status, void* /*argument*/) { _exit(status); }, nullptr);
    slot->is_taken = false;
  }

  Slot* slot = nullptr;
};

Slot* own_slot() {
  if (the_board == nullptr) return nullptr;
  thread_local const Claim claim;
  return claim.slot;
}

bool is_in_call(const Slot* slot) { return slot != nullptr && slot->count % 2 == 1; }

template <size_t kSize>
void copy_text(std::string_view text, std::array<char, kSize>& to) {
  to[text.copy(to.data(), kSize - 1)] = '\0';
}

}  // namespace

uint64_t build_key(std::string_view build_id) {
  uint64_t key = 0;
  std::from_chars(build_id.data(), build_id.data() + std::min<size_t>(build_id.size(), 16), key, 16);
  return key;
}

void use_call_board(CallBoard* board) { the_board = board; }

WatchedCall::WatchedCall(const Callee& callee, std::string_view call) : slot_(own_slot()) {
  if (is_in_call(slot_)) slot_ = nullptr;  // the outer one counts
  if (slot_ == nullptr) return;
  slot_->callee = callee;
  copy_text(call, slot_->call);
  ++slot_->count;
}

WatchedCall::~WatchedCall() {
  if (slot_ == nullptr || (slot_->count++ & Slot::kAbandoned) == 0) return;
  while (true) pause();
}

void note_call_progress() {
  if (Slot* slot = own_slot(); is_in_call(slot)) slot->count += 2;
}

void set_rehearsing(bool is_rehearsing) {
  if (the_board != nullptr) the_board->is_rehearsing = is_rehearsing;
}

void end_worker(std::string_view reason, bool has_lost_device) {
  if (the_board == nullptr) return;
  copy_text(reason, the_board->last_words);
  the_board->has_lost_device = has_lost_device;
  _exit(EXIT_FAILURE);
}

}  // namespace tf::core
