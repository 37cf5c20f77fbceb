add_executable(tf-media media_tool.cpp)
target_link_libraries(tf-media PRIVATE tf_media)
target_compile_options(tf-media PRIVATE -O1)
