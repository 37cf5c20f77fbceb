#include "core/text/jinja/budget.h"

#include <string>

#include "core/text/jinja/error.h"

namespace tf::jinja {
namespace {

thread_local Budget* current = nullptr;

}  // namespace

Budget::Budget() { current = this; }

Budget::~Budget() { current = nullptr; }

void Budget::spend(size_t steps) {
  if (current == nullptr) return;
  current->steps_ += steps;
  if (current->steps_ > kMaxSteps) throw Error("rendering takes more than " + std::to_string(kMaxSteps) + " steps");
}

void Budget::check_room(size_t bytes) {
  if (current != nullptr && bytes > kMaxLiveBytes - current->live_bytes_) {
    throw Error("rendering needs more than " + std::to_string(kMaxLiveBytes >> 20) + " MiB of memory");
  }
}

Reservation::Reservation(size_t bytes) : budget_(current), bytes_(bytes) {
  Budget::check_room(bytes);
  Budget::spend_on_bytes(bytes);
  if (budget_ != nullptr) budget_->live_bytes_ += bytes;
}

Reservation::~Reservation() {
  if (budget_ != nullptr) budget_->live_bytes_ -= bytes_;
}

Nesting::Nesting(int& depth, int limit, const char* what) : depth_(depth) {
  if (depth >= limit) throw Error(std::string(what) + " nest too deeply");
  ++depth;
}

}  // namespace tf::jinja
