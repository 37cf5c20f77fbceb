// NVIDIA does not document these layouts. tests/sdk/contract/records/test_records.py holds them to ptxas's report.
#include "sdk/records/writer/image.h"

#include <elf.h>

#include <array>
#include <cstring>
#include <map>
#include <optional>
#include <stdexcept>
#include <vector>

namespace tf::sdk::records {
namespace {

std::string_view slice(std::string_view bytes, uint64_t offset, uint64_t size) {
  if (offset > bytes.size() || size > bytes.size() - offset) throw std::runtime_error("the image is truncated");
  return bytes.substr(offset, size);
}

template <typename T>
T read(std::string_view bytes, uint64_t offset = 0) {
  T value;
  std::memcpy(&value, slice(bytes, offset, sizeof(T)).data(), sizeof(T));
  return value;
}

std::string text_at(std::string_view table, uint64_t offset) {
  return std::string(slice(table, offset, table.find('\0', offset) - offset));
}

class ElfFile {
 public:
  explicit ElfFile(std::string_view bytes) : bytes_(bytes) {
    if (!bytes.starts_with(ELFMAG)) throw std::runtime_error("it is not an ELF file");
    const auto header = read<Elf64_Ehdr>(bytes);
    const auto section = [&](uint64_t index) {
      return read<Elf64_Shdr>(bytes, header.e_shoff + index * sizeof(Elf64_Shdr));
    };
    const Elf64_Shdr names = section(header.e_shstrndx);
    for (uint32_t i = 0; i < header.e_shnum; ++i) {
      sections_[text_at(slice(bytes, names.sh_offset, names.sh_size), section(i).sh_name)] = section(i);
    }
  }

  // An absent section is empty.
  uint64_t size(const std::string& name) const { return sections_.contains(name) ? sections_.at(name).sh_size : 0; }
  std::string_view contents(const std::string& name) const {
    return size(name) == 0 ? std::string_view() : slice(bytes_, sections_.at(name).sh_offset, size(name));
  }

 private:
  std::string_view bytes_;
  std::map<std::string, Elf64_Shdr> sections_;
};

// The .nv.info sections are lists of these.
struct Attribute {
  static constexpr uint8_t kFormatWithPayload = 4;
  static constexpr uint8_t kMaxThreads = 0x05;     // x, y, z
  static constexpr uint8_t kRegisterCount = 0x2f;  // symbol index, count
  static constexpr uint8_t kClusterShape = 0x3d;   // x, y, z

  uint8_t format;
  uint8_t id;
  uint16_t payload_bytes;
};

std::vector<std::string_view> payloads(std::string_view info, uint8_t id) {
  std::vector<std::string_view> found;
  for (uint64_t offset = 0; offset < info.size();) {
    const auto attribute = read<Attribute>(info, offset);
    offset += sizeof(Attribute);
    if (attribute.format != Attribute::kFormatWithPayload) continue;
    if (attribute.id == id) found.push_back(slice(info, offset, attribute.payload_bytes));
    offset += attribute.payload_bytes;
  }
  return found;
}

std::optional<uint32_t> volume(std::string_view info, uint8_t id) {
  const std::vector<std::string_view> found = payloads(info, id);
  if (found.empty()) return std::nullopt;
  const auto [x, y, z] = read<std::array<uint32_t, 3>>(found.front());
  return x * y * z;
}

// One cubin, or one PTX text, of a fatbin.
struct FatbinEntry {
  static constexpr uint16_t kCubin = 2;
  static constexpr uint64_t kOnlyThisSm = 1U << 20;
  static constexpr uint64_t kOnlyThisFamily = 1U << 21;

  uint16_t kind;
  uint16_t version;
  uint32_t header_bytes;
  uint64_t payload_bytes;
  uint32_t unread[3];
  uint32_t compute_capability;
  uint32_t name[2];
  uint64_t flags;

  std::string architecture() const {
    const char* suffix = (flags & kOnlyThisSm) != 0 ? "a" : (flags & kOnlyThisFamily) != 0 ? "f" : "";
    return "sm_" + std::to_string(compute_capability) + suffix;
  }
};

struct FatbinHeader {
  static constexpr uint32_t kMagic = 0xBA55ED50;

  uint32_t magic;
  uint16_t version;
  uint16_t header_bytes;
  uint64_t payload_bytes;
};

// From sm_90 on a kernel's shared section, if it has one, begins with the 1 KiB that the driver reserves in each block.
uint32_t own_shared_bytes(uint64_t section_bytes, uint32_t compute_capability) {
  constexpr uint64_t kReserved = 1024;
  const bool has_reserve = compute_capability >= 90 && section_bytes >= kReserved;
  return static_cast<uint32_t>(section_bytes - (has_reserve ? kReserved : 0));
}

void read_cubin(const FatbinEntry& entry, std::string_view bytes, std::set<ImageKernel>& kernels) {
  constexpr uint8_t kEntryPoint = 0x10;  // in st_other
  if (!bytes.starts_with(ELFMAG)) throw std::runtime_error("a cubin is compressed; compile with nvcc --no-compress");
  const ElfFile cubin(bytes);
  std::map<uint32_t, uint32_t> registers;
  for (const std::string_view payload : payloads(cubin.contents(".nv.info"), Attribute::kRegisterCount)) {
    const auto [symbol, count] = read<std::array<uint32_t, 2>>(payload);
    registers[symbol] = count;
  }
  const std::string_view symbols = cubin.contents(".symtab");
  for (uint32_t index = 0; index < symbols.size() / sizeof(Elf64_Sym); ++index) {
    const auto symbol = read<Elf64_Sym>(symbols, index * sizeof(Elf64_Sym));
    if (ELF64_ST_TYPE(symbol.st_info) != STT_FUNC || (symbol.st_other & kEntryPoint) == 0) continue;
    const std::string name = text_at(cubin.contents(".strtab"), symbol.st_name);
    if (!registers.contains(index)) throw std::runtime_error("no register count is given for " + name);
    const std::string_view info = cubin.contents(".nv.info." + name);
    kernels.insert({.symbol = name,
                    .compute_capability = entry.compute_capability,
                    .architecture = entry.architecture(),
                    .registers = registers.at(index),
                    .static_shared_bytes = own_shared_bytes(cubin.size(".nv.shared." + name), entry.compute_capability),
                    .launch_bound = volume(info, Attribute::kMaxThreads).value_or(0),
                    .cluster_blocks = volume(info, Attribute::kClusterShape).value_or(1)});
  }
}

void read_fatbin(std::string_view entries, std::set<ImageKernel>& kernels) {
  bool has_cubin = false;
  for (uint64_t offset = 0; offset < entries.size();) {
    const auto entry = read<FatbinEntry>(entries, offset);
    if (entry.header_bytes < sizeof(entry)) throw std::runtime_error("a fatbin's entry has an unknown layout");
    const std::string_view payload = slice(entries, offset + entry.header_bytes, entry.payload_bytes);
    if (entry.kind == FatbinEntry::kCubin) {
      read_cubin(entry, payload, kernels);
      has_cubin = true;
    }
    offset += entry.header_bytes + entry.payload_bytes;
  }
  if (!has_cubin && !entries.empty()) throw std::runtime_error("a file was compiled to PTX alone, for no real SM");
}

}  // namespace

std::set<ImageKernel> read_kernels(std::string_view library) {
  std::set<ImageKernel> kernels;
  const std::string_view fatbins = ElfFile(library).contents(".nv_fatbin");
  // The linker pads between the fatbins of two files with zeros.
  for (uint64_t offset = 0; (offset = fatbins.find_first_not_of('\0', offset)) != std::string_view::npos;) {
    const auto header = read<FatbinHeader>(fatbins, offset);
    if (header.magic != FatbinHeader::kMagic || header.header_bytes < sizeof(header)) {
      throw std::runtime_error("a fatbin has an unknown layout");
    }
    read_fatbin(slice(fatbins, offset + header.header_bytes, header.payload_bytes), kernels);
    offset += header.header_bytes + header.payload_bytes;
  }
  return kernels;
}

}  // namespace tf::sdk::records
