include(cmake/Plugin.cmake)

add_library(tf_sdk STATIC
  formats/weights.cpp)
target_link_libraries(tf_sdk PUBLIC tf_abi PRIVATE tf_json fmt::fmt PkgConfig::hwy Threads::Threads)
target_compile_options(tf_sdk PRIVATE "$<$<COMPILE_LANGUAGE:CXX>:-ffunction-sections;-fdata-sections>")
set_target_properties(tf_sdk PROPERTIES CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)

if(TF_CUDA)
  foreach(folder targets/cuda bench)
    if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/${folder}/CMakeLists.txt)
      add_subdirectory(${folder})
    endif()
  endforeach()
endif()
