// build: core/checkpoint/gguf_file.cpp core/checkpoint/gguf_documents.cpp core/checkpoint/document.cpp
// build: core/checkpoint/gguf_pre_tokenizers.cpp core/checkpoint/gguf_tokenizer.cpp core/text/normalizer.cpp
// build: core/util/files.cpp core/util/mapped_file.cpp core/util/bytes.cpp core/text/utf8.cpp
// build: tests/fuzz/support/boost_json.cpp -lutf8proc -lfmt
#include <boost/json/parse.hpp>

#include "core/checkpoint/gguf_documents.h"
#include "core/checkpoint/gguf_file.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/support/memory_file.h"

void fuzz(std::string_view input) {
  using namespace tf::core;
  const GgufFile file(MemoryFile(input).path());
  for (const StoredTensor& tensor : file.tensors()) require(input.find(tensor.data) != std::string::npos);
  for (const char* name : {"config.json", "generation_config.json", "tokenizer_config.json", "tokenizer.json"}) {
    if (const auto document = gguf_document(file, name)) require(boost::json::parse(*document).is_object());
  }
}
