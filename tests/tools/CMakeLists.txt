add_library(tf_tensor_writer STATIC tensor_writer.cpp)
target_link_libraries(tf_tensor_writer PUBLIC tf_abi PRIVATE fmt::fmt)

add_executable(tf-probe probe.cpp probe_main.cpp)
target_link_libraries(tf-probe PRIVATE tf_json tf_model_plan tf_tensor_writer)
target_compile_options(tf-probe PRIVATE -O1)
