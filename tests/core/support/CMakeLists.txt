add_library(tf_core_fixtures STATIC fake_model.cpp fixtures.cpp)
target_link_libraries(tf_core_fixtures PUBLIC tf_serving tf_tensor_writer)

# One source, built with each of the faults that a loader must survive.
add_custom_target(tf_fake_plugins)
foreach(variant IN ITEMS good other wrong_version short_table no_entry unresolved)
  string(TOUPPER ${variant} macro)
  add_library(fake_${variant} MODULE fake_plugin.cpp)
  target_compile_definitions(fake_${variant} PRIVATE FAKE_${macro})
  target_link_libraries(fake_${variant} PRIVATE tf_core_fixtures)
  set_target_properties(fake_${variant} PROPERTIES PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/fakes)
  add_dependencies(tf_fake_plugins fake_${variant})
endforeach()
set_source_files_properties(fixtures.cpp PROPERTIES
  COMPILE_DEFINITIONS TF_FAKES_DIR="${PROJECT_BINARY_DIR}/tests/fakes")
