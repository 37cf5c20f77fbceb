# Looking into the cache needs no network library.
add_library(tf_hub_cache STATIC cache.cpp hub_id.cpp settings.cpp)
target_link_libraries(tf_hub_cache PUBLIC tf_util)

add_library(tf_hub STATIC blob.cpp checksum.cpp client.cpp download.cpp jobs.cpp preview.cpp pull.cpp retry.cpp
  selection.cpp)
target_link_libraries(tf_hub PUBLIC tf_hub_cache PRIVATE tf_checkpoint tf_curl tf_json tf_text PkgConfig::crypto)
