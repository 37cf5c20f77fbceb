add_executable(tf-media media_tool.cpp)
target_link_libraries(tf-media PRIVATE tf_media)
target_compile_options(tf-media PRIVATE -O1)

# A program looks for tf-heif in tools/, beside its own folder.
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/tests/tools)
file(CREATE_LINK ../../tools/tf-heif ${PROJECT_BINARY_DIR}/tests/tools/tf-heif SYMBOLIC)
