tf_add_test(verify_test SOURCES agreement_test.cpp LIBRARIES tf_verify)
target_compile_definitions(verify_test PRIVATE
  TF_BOLT_PLUGIN="$<TARGET_FILE:nemotron_bolt>" TF_BUNDLED_MODEL="${PROJECT_SOURCE_DIR}/models/demo")
add_dependencies(verify_test nemotron_bolt)

add_library(inexact MODULE inexact_plugin.cpp)
target_link_libraries(inexact PRIVATE tf_abi ${CMAKE_DL_LIBS})
set_target_properties(inexact PROPERTIES PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin/inexact)

add_library(rounding MODULE rounding_plugin.cpp)
target_link_libraries(rounding PRIVATE tf_abi ${CMAKE_DL_LIBS})
set_target_properties(rounding PROPERTIES PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin/rounding)
