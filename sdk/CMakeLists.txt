include(cmake/Plugin.cmake)

# Every source in these folders. Those that need the CUDA toolkit are *.cu, cuda*.cpp and all of a folder named cuda.
set(layers base records cpu cuda formats checkpoint program contract ops lowering blocks model drafters fused targets engine
  families)
list(TRANSFORM layers APPEND /*.cpp OUTPUT_VARIABLE cpp_files)
list(TRANSFORM layers APPEND /*.cu OUTPUT_VARIABLE cu_files)
file(GLOB_RECURSE sources RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} CONFIGURE_DEPENDS ${cpp_files} ${cu_files})
list(FILTER sources EXCLUDE REGEX "^(records/writer/|cuda/(blas|hopper)\\.cpp)")
if(NOT TF_CUDA)
  list(FILTER sources EXCLUDE REGEX "\\.cu$|(^|/)cuda|^ops/attention_backward/")
endif()

# An op is put under the contract by a file NAME_case.cpp, which defines add_NAME_cases.
foreach(source IN LISTS sources)
  if(source MATCHES "([a-z_0-9]+)_case\\.cpp$")
    string(APPEND declarations "void add_${CMAKE_MATCH_1}_cases(Cases& cases);\n")
    string(APPEND calls "  add_${CMAKE_MATCH_1}_cases(cases);\n")
  endif()
  # Only the references' inner loops are hot, and they are plain scalar code.
  if(source MATCHES "^contract/.*\\.cpp$")
    set_source_files_properties(${source} PROPERTIES COMPILE_OPTIONS -O1)
  endif()
endforeach()
# Its functions that take wide vectors are always inlined, so it does not matter how one would be passed.
set_source_files_properties(ops/linear/cpu_stretches.cpp PROPERTIES COMPILE_OPTIONS -Wno-psabi)
configure_file(contract/sdk_cases.cpp.in sdk_cases.cpp @ONLY)

add_library(tf_sdk STATIC ${sources} cuda/hopper.cpp ${CMAKE_CURRENT_BINARY_DIR}/sdk_cases.cpp)
target_link_libraries(tf_sdk PUBLIC tf_abi PRIVATE tf_json fmt::fmt PkgConfig::hwy Threads::Threads)
target_compile_options(tf_sdk PRIVATE "$<$<COMPILE_LANGUAGE:CXX>:-ffunction-sections;-fdata-sections>")
set_target_properties(tf_sdk PROPERTIES CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)

if(TF_CUDA)
  target_link_libraries(tf_sdk PUBLIC CUDA::cudart)
  if("90a" IN_LIST TF_CUDA_ARCHITECTURES)
    set_source_files_properties(cuda/hopper.cpp PROPERTIES COMPILE_DEFINITIONS TF_SDK_HAS_SM_90A)
  endif()

  # Apart from tf_sdk, so that only a plugin that links it needs cuBLASLt.
  add_library(tf_sdk_blas STATIC cuda/blas.cpp)
  target_link_libraries(tf_sdk_blas PUBLIC tf_sdk CUDA::cublasLt PRIVATE ${CMAKE_DL_LIBS})
  set_target_properties(tf_sdk_blas PROPERTIES CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)

  add_subdirectory(records/writer)
  add_subdirectory(bench)
endif()
