add_library(tf_grammar STATIC
  automaton.cpp cases.cpp characters.cpp formats.cpp heights.cpp json_guide.cpp keywords.cpp number.cpp
  open_unions.cpp pattern.cpp position.cpp scalars.cpp schema.cpp terms.cpp text_guide.cpp used_keys.cpp vocabulary.cpp)
target_link_libraries(tf_grammar PUBLIC tf_json tf_text PRIVATE fmt::fmt PkgConfig::utf8proc)
