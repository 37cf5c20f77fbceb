// build: core/checkpoint/safetensors.cpp core/checkpoint/document.cpp core/util/files.cpp core/util/bytes.cpp
// build: core/util/mapped_file.cpp core/text/utf8.cpp tests/fuzz/support/boost_json.cpp -lutf8proc -lfmt
#include "core/checkpoint/safetensors.h"

#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/support/memory_file.h"

namespace {

void open(std::string_view bytes) {
  const tf::core::SafetensorsFile file(MemoryFile(bytes).path());
  for (const tf::core::StoredTensor& tensor : file.tensors()) require(bytes.find(tensor.data) != std::string::npos);
}

}  // namespace

// A header alone is given its length and some data, since few changes to a whole file leave its length right.
void fuzz(std::string_view input) {
  if (!input.starts_with('{')) return open(input);
  const uint64_t size = input.size();
  open(std::string(reinterpret_cast<const char*>(&size), sizeof size).append(input).append(64, 'x'));
}
