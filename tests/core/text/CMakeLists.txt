tf_add_test(text_test SOURCES bpe_test.cpp LIBRARIES tf_text Boost::headers)

add_executable(tf-tokenize tokenize_main.cpp)
target_link_libraries(tf-tokenize PRIVATE tf_text tf_json Threads::Threads)
