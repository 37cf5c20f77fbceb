cmake_minimum_required(VERSION 3.25)
project(qwen LANGUAGES C CXX)
find_package(tf-host REQUIRED)

tf_add_plugin(qwen SOURCES config_json.cpp gguf.cpp marks.cpp network.cpp plugin.cpp rope.cpp)
