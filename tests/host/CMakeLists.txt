tf_add_test(host_test
  SOURCES
    api/history_test.cpp
    api/openai_request_test.cpp
    api/response_store_test.cpp
    api/template_fit_test.cpp
    generation/reply/reply_parser_test.cpp
    generation/reply/stop_strings_test.cpp
    generation/tools/damaged_calls_test.cpp
    generation/tools/strict_calls_test.cpp
    generation/tools/tool_calls_test.cpp
    http/request_reader_test.cpp
  LIBRARIES tf_api)

add_library(scripted MODULE api/scripted.c)
target_link_libraries(scripted PRIVATE tf_abi)
target_compile_options(scripted PRIVATE -Wno-unused-parameter)
set_target_properties(scripted PROPERTIES PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin/scripted)
