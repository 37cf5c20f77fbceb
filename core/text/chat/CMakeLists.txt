add_library(tf_chat STATIC chat_template.cpp find_chat_template.cpp hidden_marks.cpp)
target_link_libraries(tf_chat PUBLIC tf_abi tf_json PRIVATE tf_jinja)
