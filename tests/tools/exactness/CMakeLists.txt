add_executable(tf-exactness main.cpp mixed_drafter.cpp traffic.cpp)
target_link_libraries(tf-exactness PRIVATE tf_model_plan tf_xxhash)
target_compile_options(tf-exactness PRIVATE -O1)
