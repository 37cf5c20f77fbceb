cmake_minimum_required(VERSION 3.25)
project(wrapped LANGUAGES C CXX)
find_package(tf-host REQUIRED)

add_library(ngram SHARED ngram/ngram.c)
tf_add_plugin(wrapped ABI_ONLY SOURCES adapter.c COMPANIONS ngram)
target_compile_options(wrapped PRIVATE -Wno-unused-parameter)
