add_library(tf_records_writer STATIC image.cpp names.cpp)
target_link_libraries(tf_records_writer PUBLIC tf_abi)

add_executable(tf-write-records main.cpp)
target_link_libraries(tf-write-records PRIVATE tf_records_writer)
set_target_properties(tf-write-records PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tools)
