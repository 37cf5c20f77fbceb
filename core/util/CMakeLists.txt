add_library(tf_util STATIC
  bytes.cpp call_board.cpp files.cpp log.cpp mapped_file.cpp memory.cpp pending_file.cpp sha256.cpp shared_bytes.cpp
  task_thread.cpp)
target_link_libraries(tf_util PUBLIC tf_abi fmt::fmt Threads::Threads PRIVATE PkgConfig::crypto spdlog::spdlog)

add_library(tf_curl STATIC curl.cpp)
target_link_libraries(tf_curl PUBLIC tf_abi PkgConfig::curl)
target_compile_definitions(tf_curl PRIVATE TF_USER_AGENT="${PROJECT_NAME}/${PROJECT_VERSION}")
