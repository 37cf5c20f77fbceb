add_library(tf_text STATIC
  added_tokens.cpp
  bpe.cpp
  normalizer.cpp
  pattern.cpp
  pre_tokenizer.cpp
  tokenizer.cpp
  tokenizer_spec.cpp
  utf8.cpp)
target_link_libraries(tf_text PUBLIC tf_abi PRIVATE tf_json PkgConfig::pcre2 PkgConfig::utf8proc)

add_subdirectory(chat)
add_subdirectory(grammar)
add_subdirectory(jinja)
