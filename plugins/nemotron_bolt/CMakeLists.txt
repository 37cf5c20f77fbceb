cmake_minimum_required(VERSION 3.25)
project(nemotron_bolt LANGUAGES C CXX)
find_package(tf-host REQUIRED)

tf_add_plugin(nemotron_bolt SOURCES plugin.cpp CUDA_SOURCES round.cu)
