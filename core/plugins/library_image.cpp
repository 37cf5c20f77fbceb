#include "core/plugins/library_image.h"

#include <elf.h>

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <utility>

#include "core/util/error.h"

namespace tf::core {

void LibraryImage::require(Range range) const {
  if (range.offset > bytes_.size() || range.size > bytes_.size() - range.offset) {
    throw InputError("the library is truncated");
  }
}

template <typename Record>
Record LibraryImage::read(uint64_t offset) const {
  require({offset, sizeof(Record)});
  Record record{};
  std::memcpy(&record, bytes_.data() + offset, sizeof(Record));
  return record;
}

// dlopen maps a half-written library without complaint, and then dies of SIGBUS.
LibraryImage::LibraryImage(std::string bytes) : bytes_(std::move(bytes)) {
  if (bytes_.size() < sizeof(Elf64_Ehdr) || !bytes_.starts_with(ELFMAG)) throw InputError("it is not a shared library");
  const auto header = read<Elf64_Ehdr>(0);
  if (header.e_ident[EI_CLASS] != ELFCLASS64) throw InputError("it is not a 64-bit library");
  for (size_t i = 0; i < header.e_phnum; ++i) {
    const auto segment = read<Elf64_Phdr>(header.e_phoff + i * sizeof(Elf64_Phdr));
    if (segment.p_type == PT_LOAD) require({segment.p_offset, segment.p_filesz});
  }
  const auto section = [&](size_t index) { return read<Elf64_Shdr>(header.e_shoff + index * sizeof(Elf64_Shdr)); };
  const auto contents = [&](const Elf64_Shdr& of) {
    require({of.sh_offset, of.sh_size});
    return Range{of.sh_offset, of.sh_size};
  };
  for (size_t i = 0; i < header.e_shnum; ++i) {
    const Elf64_Shdr own = section(i);
    if (own.sh_type == SHT_DYNSYM) symbols_ = contents(own);
    if (own.sh_type != SHT_DYNAMIC) continue;
    dynamic_ = contents(own);
    strings_ = contents(section(own.sh_link));
  }
}

std::vector<std::string> LibraryImage::needed() const {
  std::vector<std::string> names;
  for (const Range name : strings(DT_NEEDED)) names.emplace_back(text(name));
  return names;
}

std::vector<std::filesystem::path> LibraryImage::origin_folders(const std::filesystem::path& origin) const {
  std::vector<std::filesystem::path> folders;
  for (const Range tail : origin_tails()) folders.emplace_back(origin.string().append(text(tail)));
  return folders;
}

void LibraryImage::rename(std::string_view from, std::string_view to) {
  for (const int64_t tag : {DT_NEEDED, DT_SONAME}) {
    for (const Range name : strings(tag)) {
      if (text(name) == from) to.copy(&bytes_[name.offset], name.size);
    }
  }
}

void LibraryImage::flatten_rpath() {
  for (const Range tail : origin_tails()) std::fill_n(&bytes_[tail.offset], tail.size, '/');
}

void LibraryImage::demote_unique_symbols() {
  for (uint64_t at = 0; at + sizeof(Elf64_Sym) <= symbols_.size; at += sizeof(Elf64_Sym)) {
    const uint64_t place = symbols_.offset + at + offsetof(Elf64_Sym, st_info);
    const auto info = read<uint8_t>(place);
    if (ELF64_ST_BIND(info) != STB_GNU_UNIQUE) continue;
    bytes_[place] = static_cast<char>(ELF64_ST_INFO(STB_WEAK, ELF64_ST_TYPE(info)));
  }
}

std::vector<LibraryImage::Range> LibraryImage::strings(int64_t tag) const {
  std::vector<Range> found;
  for (uint64_t at = 0; at + sizeof(Elf64_Dyn) <= dynamic_.size; at += sizeof(Elf64_Dyn)) {
    const auto entry = read<Elf64_Dyn>(dynamic_.offset + at);
    if (entry.d_tag != tag) continue;
    const size_t end = text(strings_).find('\0', entry.d_un.d_val);
    if (end == std::string_view::npos) throw InputError("the library's string table is damaged");
    found.push_back({strings_.offset + entry.d_un.d_val, end - entry.d_un.d_val});
  }
  return found;
}

std::vector<LibraryImage::Range> LibraryImage::origin_tails() const {
  std::vector<Range> tails;
  for (const int64_t tag : {DT_RUNPATH, DT_RPATH}) {
    for (const Range list : strings(tag)) {
      for (size_t start = 0; start < list.size;) {
        const std::string_view rest = text(list).substr(start);
        const std::string_view entry = rest.substr(0, rest.find(':'));
        const std::string_view word = entry.substr(0, entry.find('/'));
        if (word == "$ORIGIN" || word == "${ORIGIN}") {
          tails.push_back({list.offset + start + word.size(), entry.size() - word.size()});
        }
        start += entry.size() + 1;
      }
    }
  }
  return tails;
}

}  // namespace tf::core
