#include "core/util/mapped_file.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <iterator>
#include <system_error>

#include "core/util/error.h"
#include "core/util/files.h"

namespace tf::core {
namespace {

constexpr size_t kBatchBytes = size_t{32} << 20;
// The kernel evicts only whole folios, of up to 2 MiB, so ranges are joined across padding and unread scalars.
constexpr size_t kBridgedBytes = 64;

// The signal handler locks the mutex too. That is safe, since no thread reads a mapping while it holds it.
struct Mappings {
  std::mutex mutex;
  std::map<const void*, MappedFile*> by_start;
  struct sigaction earlier_action {};
};

// Never destroyed: threads may outlive the statics.
Mappings& mappings() {
  static auto* const all = new Mappings;
  return *all;
}

}  // namespace

MappedFile::MappedFile(const std::filesystem::path& path) : path_(path), file_(open_to_read(path)) {
  const auto refuse = [&] {
    throw InputError(fmt::format("cannot read {}: {}", path.string(), std::generic_category().message(errno)));
  };
  if (fstat(file_.get(), &status_) != 0) refuse();
  if (status_.st_size == 0) return;
  void* data = mmap(nullptr, status_.st_size, PROT_READ, MAP_PRIVATE, file_.get(), 0);
  if (data == MAP_FAILED) refuse();
  data_ = static_cast<char*>(data);

  static std::once_flag handler_is_set;
  std::call_once(handler_is_set, [] {
    struct sigaction action {};
    action.sa_sigaction = on_bus_error;
    action.sa_flags = SA_SIGINFO;
    sigaction(SIGBUS, &action, &mappings().earlier_action);
  });
  const std::lock_guard lock(mappings().mutex);
  mappings().by_start[data_] = this;
}

MappedFile::~MappedFile() {
  if (data_ == nullptr) return;
  {
    const std::lock_guard lock(mappings().mutex);
    mappings().by_start.erase(data_);
  }
  munmap(data_, status_.st_size);
}

MappedFile* MappedFile::holding(const void* address) {
  const std::lock_guard lock(mappings().mutex);
  const auto after = mappings().by_start.upper_bound(address);
  if (after == mappings().by_start.begin()) return nullptr;
  MappedFile* file = std::prev(after)->second;
  return address < file->data_ + file->status_.st_size ? file : nullptr;
}

// The reader may be a plugin's kernel, which cannot be unwound. It goes on over zeros, and its result is thrown away.
void MappedFile::on_bus_error(int number, siginfo_t* info, void* /*context*/) {
  if (MappedFile* file = info->si_code == BUS_ADRERR ? holding(info->si_addr) : nullptr) {
    file->has_changed_ = true;
    constexpr int kZeros = MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
    if (mmap(file->data_, file->status_.st_size, PROT_READ, kZeros, -1, 0) != MAP_FAILED) return;
  }
  sigaction(number, &mappings().earlier_action, nullptr);
  raise(number);
}

bool MappedFile::has_changed() const {
  struct stat now {};
  if (fstat(file_.get(), &now) == 0 &&
      (now.st_size != status_.st_size || now.st_mtim.tv_sec != status_.st_mtim.tv_sec ||
       now.st_mtim.tv_nsec != status_.st_mtim.tv_nsec)) {
    has_changed_ = true;
  }
  return has_changed_;
}

bool MappedFile::copy(std::string_view part, void* to) const {
  for (size_t done = 0; done < part.size();) {
    const ssize_t count =
        pread(file_.get(), static_cast<char*>(to) + done, part.size() - done, part.data() + done - data_);
    if (count > 0) {
      done += count;
    } else if (count == 0 || errno != EINTR) {
      return false;
    }
  }
  return true;
}

void MappedFile::release(std::string_view part) {
  size_t start = part.data() - data_;
  size_t end = std::min(start + part.size(), bytes().size());
  std::unique_lock lock(mutex_);
  auto range = released_.upper_bound(start);
  if (range != released_.begin() && std::prev(range)->second + kBridgedBytes >= start) --range;
  for (; range != released_.end() && range->first <= end + kBridgedBytes; range = released_.erase(range)) {
    start = std::min(start, range->first);
    end = std::max(end, range->second);
  }
  released_[start] = end;
  if ((batch_bytes_ += part.size()) < kBatchBytes) return;
  batch_bytes_ = 0;
  lock.unlock();
  evict_released();
}

// All ranges each time, since readahead brings some pages back. A range with none costs little.
void MappedFile::evict_released() const {
  std::unique_lock lock(mutex_);
  const std::map<size_t, size_t> ranges = released_;
  lock.unlock();
  const auto page = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  for (const auto& [start, end] : ranges) {
    const size_t first = (start + page - 1) / page * page;
    const size_t last = (end == bytes().size() ? end + page - 1 : end) / page * page;
    if (first >= last) continue;
    // The kernel keeps any page that is mapped: so ours are unmapped first, and other users' stay.
    madvise(data_ + first, last - first, MADV_DONTNEED);
    posix_fadvise(file_.get(), static_cast<off_t>(first), static_cast<off_t>(last - first), POSIX_FADV_DONTNEED);
  }
}

}  // namespace tf::core
