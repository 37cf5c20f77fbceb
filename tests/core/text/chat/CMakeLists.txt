add_executable(tf-render render_main.cpp)
target_link_libraries(tf-render PRIVATE tf_chat Threads::Threads)
target_compile_options(tf-render PRIVATE -O1)
