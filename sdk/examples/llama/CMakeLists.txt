tf_add_plugin(llama EXAMPLE SOURCES llama.cpp)
