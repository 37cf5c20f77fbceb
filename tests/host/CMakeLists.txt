tf_add_test(host_test
  SOURCES
    api/openai_request_test.cpp
    generation/reply_parser_test.cpp
    generation/stop_strings_test.cpp
    http/request_reader_test.cpp
  LIBRARIES tf_api)
