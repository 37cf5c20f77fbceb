add_library(tf_http STATIC
  connection.cpp content_coding.cpp exchange.cpp listener.cpp mailbox.cpp paths.cpp request_reader.cpp server.cpp)
target_link_libraries(tf_http PUBLIC tf_abi Threads::Threads PRIVATE tf_util PkgConfig::unpackers PkgConfig::uv Boost::headers)
