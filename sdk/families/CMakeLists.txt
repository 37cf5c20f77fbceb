target_sources(tf_sdk PRIVATE nemotron_h_gguf.cpp)
