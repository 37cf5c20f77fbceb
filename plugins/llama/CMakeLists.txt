cmake_minimum_required(VERSION 3.25)
project(llama LANGUAGES C CXX)
find_package(tf-host REQUIRED)

tf_add_plugin(llama SOURCES config_json.cpp gguf.cpp plugin.cpp)
