add_executable(tf-block-bench main.cpp bandwidth.cu fused.cu random_blocks.cpp)
target_link_libraries(tf-block-bench PRIVATE tf_sdk)
