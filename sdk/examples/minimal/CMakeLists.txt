cmake_minimum_required(VERSION 3.25)
project(minimal LANGUAGES C CXX)
find_package(tf-host REQUIRED)

tf_add_plugin(minimal ABI_ONLY SOURCES minimal.c)
target_compile_options(minimal PRIVATE -Wno-unused-parameter)
