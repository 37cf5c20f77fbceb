# tf_add_plugin(). Expects TF_INCLUDE_ROOT, the folder that holds abi/ and sdk/, and with CUDA TF_RECORDS_WRITER.

# Makes each link of a plugin write the records of exactly the kernels that went into it.
function(tf_record_kernels name)
  set(script ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/link_with_records.sh)
  if(TARGET tf-write-records)
    add_dependencies(${name} tf-write-records)
  endif()
  set_property(TARGET ${name} APPEND PROPERTY LINK_DEPENDS ${script} ${TF_RECORDS_WRITER})
  set_target_properties(${name} PROPERTIES
    LINKER_LANGUAGE CXX
    CXX_LINKER_LAUNCHER
      "sh;${script};${TF_RECORDS_WRITER};${TF_INCLUDE_ROOT};${CMAKE_CURRENT_BINARY_DIR}/${name}_records")
  # See sdk/records/cuda_registration.cpp.
  target_link_options(${name} PRIVATE
    LINKER:--wrap=__cudaRegisterFunction LINKER:--undefined=__wrap___cudaRegisterFunction)
endfunction()

# The host swaps a library with its plugin if the plugin finds it through $ORIGIN.
function(tf_add_companions name folder)
  target_link_libraries(${name} PRIVATE ${ARGN})
  set_target_properties(${ARGN} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${folder}/${name}.libs INSTALL_RPATH "$ORIGIN")
  set_target_properties(${name} PROPERTIES INSTALL_RPATH "$ORIGIN/${name}.libs")
  set_target_properties(${name} ${ARGN} PROPERTIES BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH_USE_LINK_PATH ON)
endfunction()

# Lets a folder that was copied out of tf-host's tree go on including its own headers as "PLACE/header.h".
function(tf_include_folder_as place)
  cmake_path(GET place PARENT_PATH parent)
  set(root ${CMAKE_CURRENT_BINARY_DIR}/own_headers)
  file(MAKE_DIRECTORY ${root}/${parent})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR} ${root}/${place} SYMBOLIC)
  include_directories(BEFORE ${root})
endfunction()

# tf_add_plugin(NAME SOURCES file... [CUDA_SOURCES file...] [LIBRARIES target...] [COMPANIONS target...]
#               [ABI_ONLY] [FOLDER path]): see docs/writing-a-plugin.md.
function(tf_add_plugin name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "ABI_ONLY" "FOLDER" "SOURCES;CUDA_SOURCES;LIBRARIES;COMPANIONS")
  if(arg_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "tf_add_plugin(${name}) does not know: ${arg_UNPARSED_ARGUMENTS}")
  endif()
  set(folder plugins)
  if(arg_FOLDER)
    set(folder ${arg_FOLDER})
  elseif(TF_PLUGIN_FOLDER)
    set(folder ${TF_PLUGIN_FOLDER})
  endif()
  set(exports ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/plugin.map)

  add_library(${name} MODULE ${arg_SOURCES})
  target_link_libraries(${name} PRIVATE ${arg_LIBRARIES} $<IF:$<BOOL:${arg_ABI_ONLY}>,tf_abi,tf_sdk>)
  # Anything exported besides the entry could bind to another build of the plugin, or keep this one from unloading.
  target_link_options(${name} PRIVATE
    LINKER:--version-script=${exports} LINKER:--gc-sections LINKER:--build-id=sha1)
  # Clang leaves a sanitizer's functions to the program.
  if(NOT CMAKE_CXX_FLAGS MATCHES "-fsanitize=")
    target_link_options(${name} PRIVATE LINKER:-z,defs)
  endif()
  set_target_properties(${name} PROPERTIES
    PREFIX ""
    LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/${folder}
    LINK_DEPENDS ${exports}
    CXX_VISIBILITY_PRESET hidden
    VISIBILITY_INLINES_HIDDEN ON)
  if(TF_CUDA)
    target_sources(${name} PRIVATE ${arg_CUDA_SOURCES})
    if(NOT arg_ABI_ONLY)
      tf_record_kernels(${name})
    endif()
  endif()
  if(arg_COMPANIONS)
    tf_add_companions(${name} ${CMAKE_BINARY_DIR}/${folder} ${arg_COMPANIONS})
  endif()

  cmake_path(IS_PREFIX TF_INCLUDE_ROOT ${CMAKE_CURRENT_SOURCE_DIR} in_tree)
  if(NOT in_tree)
    tf_include_folder_as(plugins/${name})
  endif()
  if(folder STREQUAL "plugins")
    install(TARGETS ${name} LIBRARY DESTINATION lib/tf-host/plugins)
    if(arg_COMPANIONS)
      install(TARGETS ${arg_COMPANIONS} LIBRARY DESTINATION lib/tf-host/plugins/${name}.libs)
    endif()
  endif()
endfunction()
