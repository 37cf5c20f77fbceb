# An op is put under the contract by having a contract.cpp, which defines add_<op>_cases.
file(GLOB op_cases CONFIGURE_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/../ops/*/contract.cpp)
foreach(file IN LISTS op_cases)
  cmake_path(GET file PARENT_PATH folder)
  cmake_path(GET folder FILENAME op)
  string(APPEND declarations "void add_${op}_cases(Cases& cases);\n")
  string(APPEND calls "  add_${op}_cases(cases);\n")
endforeach()
configure_file(sdk_cases.cpp.in sdk_cases.cpp @ONLY)

set(sources bound.cpp case.cpp compare.cpp controls.cpp coverage.cpp gates.cpp norms.cpp pages.cpp plugin.cpp rig.cpp
  runner.cpp streams.cpp sums.cpp table.cpp trial.cpp weights.cpp ${CMAKE_CURRENT_BINARY_DIR}/sdk_cases.cpp ${op_cases})
target_sources(tf_sdk PRIVATE ${sources})
# Only the references' inner loops are hot, and they are plain scalar code.
set_source_files_properties(${sources} TARGET_DIRECTORY tf_sdk PROPERTIES COMPILE_OPTIONS -O1)
if(TF_CUDA)
  target_sources(tf_sdk PRIVATE cuda.cpp planted.cu)
endif()
