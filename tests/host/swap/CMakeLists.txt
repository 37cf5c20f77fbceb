add_library(quirky MODULE quirky_plugin.c)
target_link_libraries(quirky PRIVATE tf_abi ${CMAKE_DL_LIBS})
set_target_properties(quirky PROPERTIES PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin/quirky)
