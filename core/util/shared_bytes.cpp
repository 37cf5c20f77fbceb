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

std::atomic<size_t> open_files = 0;

}  // namespace

SharedBytes::SharedBytes(size_t size) : size_(size) {
  const Descriptor file(size >= kLeastShared ? memfd_create("tf-host-bytes", MFD_CLOEXEC) : -1);
  if (file.is_open() && ftruncate(file.get(), static_cast<off_t>(size)) == 0) {
    map(file, PROT_READ | PROT_WRITE);
  } else {
    heap_.reset(new char[size]);
    data_ = heap_.get();
  }
}

SharedBytes::SharedBytes(const Descriptor& file, size_t size) : size_(size) { map(file, PROT_READ); }

SharedBytes::~SharedBytes() {
  if (!heap_) munmap(data_, size_);
  if (file_.is_open()) --open_files;
}

void SharedBytes::map(const Descriptor& file, int protection) {
  void* memory = mmap(nullptr, size_, protection, MAP_SHARED, file.get(), 0);
  if (memory == MAP_FAILED) throw std::bad_alloc();
  data_ = static_cast<char*>(memory);
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  if (open_files < limit.rlim_cur / 4) file_ = Descriptor(fcntl(file.get(), F_DUPFD_CLOEXEC, 0));
  if (file_.is_open()) ++open_files;
}

}  // namespace tf::core
