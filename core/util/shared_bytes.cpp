#include "core/util/shared_bytes.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include <atomic>
#include <new>

#include "core/util/bytes.h"

namespace tf::core {
namespace {

// Below this, a copy costs less than the system calls.
constexpr size_t kLeastShared = kMiB / 4;

std::atomic<size_t> most_kept = 0;
std::atomic<size_t> kept = 0;

// Either failure would otherwise come as a signal: SIGXFSZ now, or SIGBUS when a page is first written.
Descriptor file_in_memory(size_t size) {
  rlimit limit{};
  if (getrlimit(RLIMIT_FSIZE, &limit) != 0 || size > limit.rlim_cur) return Descriptor();
  Descriptor file(memfd_create("tf-host-bytes", MFD_CLOEXEC));
  return posix_fallocate(file.get(), 0, static_cast<off_t>(size)) == 0 ? std::move(file) : Descriptor();
}

}  // namespace

SharedBytes::SharedBytes(size_t size) : size_(size), file_(size >= kLeastShared ? file_in_memory(size) : Descriptor()) {
  file_.is_open() ? map(file_, PROT_READ | PROT_WRITE) : allocate();
}

SharedBytes::SharedBytes(std::string_view bytes) : size_(bytes.size()) {
  allocate();
  bytes.copy(data_, size_);
}

SharedBytes::SharedBytes(const Descriptor& file, size_t size) : size_(size) {
  map(file, PROT_READ);
  is_counted_ = kept < most_kept;
  if (!is_counted_) return;
  ++kept;
  file_ = Descriptor(fcntl(file.get(), F_DUPFD_CLOEXEC, 0));
}

SharedBytes::~SharedBytes() {
  if (!heap_) munmap(data_, size_);
  if (is_counted_) --kept;
}

void SharedBytes::keep_descriptors(size_t count) { most_kept = count; }

void SharedBytes::map(const Descriptor& file, int protection) {
  void* memory = mmap(nullptr, size_, protection, MAP_SHARED, file.get(), 0);
  if (memory == MAP_FAILED) throw std::bad_alloc();
  data_ = static_cast<char*>(memory);
}

void SharedBytes::allocate() {
  heap_ = std::make_unique_for_overwrite<char[]>(size_);
  data_ = heap_.get();
}

}  // namespace tf::core
