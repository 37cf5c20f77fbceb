# Warnings, the compiler cache and output folders.
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
# Installed programs and plugins go on finding a CUDA toolkit that is not on the library path.
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)

find_program(TF_CCACHE ccache)
if(TF_CCACHE)
  set(CMAKE_C_COMPILER_LAUNCHER ${TF_CCACHE})
  set(CMAKE_CXX_COMPILER_LAUNCHER ${TF_CCACHE})
  set(CMAKE_CUDA_COMPILER_LAUNCHER ${TF_CCACHE})
endif()

add_compile_options("$<$<COMPILE_LANGUAGE:C,CXX>:-Wall;-Wextra>")
set(CMAKE_COMPILE_WARNING_AS_ERROR ${TF_WERROR})

if(TF_CUDA)
  set(TF_CUDA_ARCHITECTURES "90a" CACHE STRING "SMs to build for, such as 80;89;90a;121")
endif()
include(${PROJECT_SOURCE_DIR}/sdk/cmake/Languages.cmake)
