add_executable(tf-grammar grammar_main.cpp)
target_link_libraries(tf-grammar PRIVATE tf_grammar)
