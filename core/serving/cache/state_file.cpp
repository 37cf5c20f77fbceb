#include "core/serving/cache/state_file.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#include <array>
#include <bit>
#include <cerrno>
#include <stdexcept>
#include <string_view>
#include <system_error>

namespace tf::core {
namespace {

namespace fs = std::filesystem;

constexpr size_t kNameDigits = 32;
constexpr std::string_view kSuffix = ".state";
constexpr std::string_view kPartSuffix = ".part-XXXXXX";
constexpr std::array<char, 8> kMagic = {'T', 'F', 'P', 'R', 'O', 'M', 'P', 'T'};
constexpr uint32_t kVersion = 1;

struct Header {
  std::array<char, 8> magic = kMagic;
  uint32_t version = kVersion;
  uint32_t position = 0;
  uint64_t token_count = 0;
  uint64_t state_bytes = 0;
  std::array<char, 64> identity{};

  bool operator==(const Header&) const = default;
};
static_assert(sizeof(Header) == 96 && std::endian::native == std::endian::little);

Header header_of(const std::string& identity, const State& state) {
  Header header{
      .position = state.key().position, .token_count = state.key().tokens.size(), .state_bytes = state.bytes()};
  identity.copy(header.identity.data(), header.identity.size());
  return header;
}

uint64_t file_bytes(uint64_t token_count, uint64_t state_bytes) {
  return sizeof(Header) + token_count * sizeof(int32_t) + state_bytes + sizeof(XXH64_hash_t);
}

[[noreturn]] void throw_errno() { throw std::system_error(errno, std::generic_category()); }

// An open file, and the checksum of what has passed through it.
class SummedFile {
 public:
  explicit SummedFile(int descriptor) : descriptor_(descriptor) {
    if (descriptor < 0) throw_errno();
    XXH3_64bits_reset(&sum_);
  }
  SummedFile(const SummedFile&) = delete;
  SummedFile& operator=(const SummedFile&) = delete;
  ~SummedFile() { ::close(descriptor_); }

  XXH64_hash_t sum() const { return XXH3_64bits_digest(&sum_); }
  uint64_t size() const {
    struct stat status {};
    if (::fstat(descriptor_, &status) != 0) throw_errno();
    return static_cast<uint64_t>(status.st_size);
  }
  void read(void* data, size_t bytes) { transfer(::read, static_cast<char*>(data), bytes); }
  void write(const void* data, size_t bytes) { transfer(::write, static_cast<const char*>(data), bytes); }

 private:
  template <typename Call, typename Byte>
  void transfer(Call call, Byte* data, size_t bytes) {
    for (size_t done = 0; done < bytes;) {
      const ssize_t moved = call(descriptor_, data + done, bytes - done);
      if (moved == 0) throw std::runtime_error("it is cut short");
      if (moved < 0 && errno != EINTR) throw_errno();
      if (moved > 0) done += static_cast<size_t>(moved);
    }
    XXH3_64bits_update(&sum_, data, bytes);
  }

  XXH3_state_t sum_{};
  int descriptor_;
};

// Without blocking, in case the name is a pipe's.
int open_to_read(const fs::path& path) { return ::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK); }

std::vector<int32_t> read_tokens(SummedFile& file, const Header& header) {
  const uint64_t size = file.size();
  if (header.token_count == 0 || header.token_count > size || header.state_bytes > size ||
      file_bytes(header.token_count, header.state_bytes) != size) {
    throw std::runtime_error("its length is not what its header says");
  }
  std::vector<int32_t> tokens(header.token_count);
  file.read(tokens.data(), tokens.size() * sizeof(int32_t));
  return tokens;
}

}  // namespace

std::string state_file_name(const std::string& identity, const StateKey& key) {
  const XXH128_hash_t hash = XXH3_128bits_withSeed(key.tokens.data(), key.tokens.size() * sizeof(int32_t),
                                                   XXH3_64bits(identity.data(), identity.size()));
  return fmt::format("{:016x}{:016x}{}", hash.high64, hash.low64, kSuffix);
}

bool is_state_file_name(const std::string& name) {
  if (name.find_first_not_of("0123456789abcdef") != kNameDigits) return false;
  const std::string_view rest = std::string_view(name).substr(kNameDigits);
  return rest == kSuffix || (rest.size() == kPartSuffix.size() && rest.starts_with(".part-"));
}

uint64_t state_file_bytes(const State& state) { return file_bytes(state.key().tokens.size(), state.bytes()); }

// There is no fsync: what a power cut tears, the checksum catches.
void write_state_file(const fs::path& path, const std::string& identity, const State& state) {
  std::string part = fs::path(path).replace_extension(kPartSuffix).string();
  SummedFile file(::mkostemp(part.data(), O_CLOEXEC));
  try {
    const Header header = header_of(identity, state);
    file.write(&header, sizeof(header));
    file.write(state.key().tokens.data(), header.token_count * sizeof(int32_t));
    for (size_t i = 0; i < state.block_count(); ++i) file.write(state.block(i).data(), state.block(i).size());
    const XXH64_hash_t sum = file.sum();
    file.write(&sum, sizeof(sum));
    if (::rename(part.c_str(), path.c_str()) != 0) throw_errno();
  } catch (const std::exception&) {
    ::unlink(part.c_str());
    throw;
  }
}

std::optional<StateKey> read_state_key(const fs::path& path, const std::string& identity) {
  SummedFile file(open_to_read(path));
  Header header;
  file.read(&header, sizeof(header));
  if (header.magic != kMagic) throw std::runtime_error("it is not a kept state");
  if (header.version != kVersion || std::string_view(header.identity.data(), header.identity.size()) != identity) {
    return std::nullopt;
  }
  return StateKey{header.position, read_tokens(file, header)};
}

void read_state_file(const fs::path& path, const std::string& identity, const State& state) {
  SummedFile file(open_to_read(path));
  Header header;
  file.read(&header, sizeof(header));
  if (header != header_of(identity, state) || read_tokens(file, header) != state.key().tokens) {
    throw std::runtime_error("it holds another state than it should");
  }
  for (size_t i = 0; i < state.block_count(); ++i) file.read(state.block(i).data(), state.block(i).size());
  const XXH64_hash_t expected = file.sum();
  XXH64_hash_t stored = 0;
  file.read(&stored, sizeof(stored));
  if (stored != expected) throw std::runtime_error("its checksum is wrong");
}

}  // namespace tf::core
