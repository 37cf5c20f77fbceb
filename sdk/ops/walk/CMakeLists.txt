target_sources(tf_sdk PRIVATE cpu.cpp)
