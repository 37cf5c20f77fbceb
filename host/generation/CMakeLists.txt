add_library(tf_generation STATIC
  argument_types.cpp call_dialect.cpp call_position.cpp chat_prefixes.cpp generator.cpp guides.cpp markers.cpp
  media_prompt.cpp prompt.cpp reply_guide.cpp reply_parser.cpp reply_stats.cpp stop_strings.cpp strict_guide.cpp
  strict_tools.cpp system_messages.cpp tool_use.cpp)
target_link_libraries(tf_generation PUBLIC tf_abi tf_chat tf_grammar tf_json tf_model tf_text tf_util)
