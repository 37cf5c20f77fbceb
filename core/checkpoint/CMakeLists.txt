add_library(tf_checkpoint STATIC
  checkpoint.cpp
  document.cpp
  generation_defaults.cpp
  gguf_documents.cpp
  gguf_drafters.cpp
  gguf_file.cpp
  gguf_parts.cpp
  gguf_pre_tokenizers.cpp
  gguf_tokenizer.cpp
  load_tokenizer.cpp
  location.cpp
  safetensors.cpp)
target_link_libraries(tf_checkpoint PUBLIC tf_util PRIVATE tf_json tf_text)
