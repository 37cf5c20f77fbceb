# tf_add_plugin(NAME [EXAMPLE] SOURCES ...): build/plugins/NAME.so, or build/examples/NAME.so, with the SDK inside it.
function(tf_add_plugin name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "EXAMPLE" "" "SOURCES")
  set(folder plugins)
  if(arg_EXAMPLE)
    set(folder examples)
  endif()
  set(exports ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/plugin.map)

  add_library(${name} MODULE ${arg_SOURCES})
  target_link_libraries(${name} PRIVATE tf_sdk)
  # Anything exported besides the entry could bind to another build of the plugin, or keep this one from unloading.
  target_link_options(${name} PRIVATE LINKER:--version-script=${exports} LINKER:-z,defs LINKER:--gc-sections)
  set_target_properties(${name} PROPERTIES
    PREFIX ""
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${folder}
    LINK_DEPENDS ${exports}
    CXX_VISIBILITY_PRESET hidden
    VISIBILITY_INLINES_HIDDEN ON)
endfunction()
