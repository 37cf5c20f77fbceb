# Makes each link of a plugin write the records of exactly the kernels that went into it.
function(tf_record_kernels name)
  set(script ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/link_with_records.sh)
  get_target_property(tools tf-write-records RUNTIME_OUTPUT_DIRECTORY)
  get_target_property(root tf_abi INTERFACE_INCLUDE_DIRECTORIES)
  set(writer ${tools}/tf-write-records)
  add_dependencies(${name} tf-write-records)
  set_property(TARGET ${name} APPEND PROPERTY LINK_DEPENDS ${script} ${writer})
  set_target_properties(${name} PROPERTIES
    LINKER_LANGUAGE CXX
    CXX_LINKER_LAUNCHER "sh;${script};${writer};${root};${CMAKE_CURRENT_BINARY_DIR}/${name}_records")
  # See sdk/contract/records_registration.cpp.
  target_link_options(${name} PRIVATE
    LINKER:--wrap=__cudaRegisterFunction LINKER:--undefined=__wrap___cudaRegisterFunction)
endfunction()

# tf_add_plugin(NAME [EXAMPLE | FOLDER PATH] SOURCES ...): NAME.so, with the SDK inside it, in build/plugins/,
# build/examples/ or build/PATH/.
function(tf_add_plugin name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "EXAMPLE" "FOLDER" "SOURCES")
  set(folder plugins)
  if(arg_EXAMPLE)
    set(folder examples)
  elseif(arg_FOLDER)
    set(folder ${arg_FOLDER})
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
  if(TF_CUDA)
    tf_record_kernels(${name})
  endif()
endfunction()
