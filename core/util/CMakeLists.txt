add_library(tf_util STATIC bytes.cpp files.cpp log.cpp sha256.cpp task_thread.cpp)
target_link_libraries(tf_util PUBLIC tf_abi fmt::fmt Threads::Threads PRIVATE spdlog::spdlog)
