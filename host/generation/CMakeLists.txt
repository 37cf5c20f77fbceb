add_library(tf_generation STATIC
  generator.cpp guides/guides.cpp guides/reply_guide.cpp guides/strict_guide.cpp guides/tool_use.cpp
  guides/length_guide.cpp prompt/attachments.cpp reply_terms.cpp
  prompt/chat_prefixes.cpp prompt/markers.cpp prompt/media_prompt.cpp prompt/prompt.cpp prompt/template_fit.cpp
  reply/held_calls.cpp reply/prose.cpp reply/reply_parser.cpp reply/reply_scanner.cpp reply/reply_stats.cpp
  reply/stop_strings.cpp tools/call_dialect.cpp tools/call_position.cpp tools/call_scanner.cpp tools/json_call.cpp
  tools/literals.cpp tools/signatures.cpp tools/strict_tools.cpp tools/tags.cpp tools/xml_call.cpp)
target_link_libraries(tf_generation PUBLIC tf_grammar tf_worker)
