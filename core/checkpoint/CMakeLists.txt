add_library(tf_checkpoint STATIC
  checkpoint.cpp
  document.cpp
  generation_defaults.cpp
  gguf_documents.cpp
  gguf_file.cpp
  gguf_parts.cpp
  location.cpp
  safetensors.cpp)
target_link_libraries(tf_checkpoint PUBLIC tf_util PRIVATE tf_json tf_text)
