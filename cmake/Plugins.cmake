# The plugins of PLUGIN_SRC, then those of the tree and the examples whose names they have not taken.
set(PLUGIN_SRC "" CACHE STRING "Folders of further plugins to build, separated by semicolons")

# Every plugin's folder is a project of its own. Here its find_package(tf-host) has nothing left to do.
file(CONFIGURE OUTPUT ${CMAKE_FIND_PACKAGE_REDIRECTS_DIR}/tf-host-config.cmake CONTENT "")
write_basic_package_version_file(${CMAKE_FIND_PACKAGE_REDIRECTS_DIR}/tf-host-config-version.cmake
  COMPATIBILITY SameMinorVersion)

foreach(folder IN LISTS PLUGIN_SRC)
  if(NOT IS_ABSOLUTE "${folder}" OR NOT EXISTS "${folder}/CMakeLists.txt")
    message(FATAL_ERROR "PLUGIN_SRC: '${folder}' is not the absolute path of a folder with a CMakeLists.txt")
  endif()
  string(MAKE_C_IDENTIFIER "${folder}" place)
  add_subdirectory(${folder} outside/${place})
endforeach()

# A folder here is named as its plugin.
function(tf_add_plugins_in parent TF_PLUGIN_FOLDER)
  file(GLOB parts CONFIGURE_DEPENDS ${parent}/*/CMakeLists.txt)
  foreach(part IN LISTS parts)
    cmake_path(GET part PARENT_PATH folder)
    cmake_path(GET folder FILENAME name)
    if(TARGET ${name})
      message(STATUS "The plugin ${name} of PLUGIN_SRC replaces ${parent}/${name}")
      set_property(GLOBAL APPEND PROPERTY TF_REPLACED_PLUGINS ${name})
    else()
      add_subdirectory(${folder})
    endif()
  endforeach()
endfunction()

tf_add_plugins_in(plugins plugins)
tf_add_plugins_in(sdk/examples examples)
