# Each header on its own, as strict C11; then the layout that plugins already built rely on.
file(GLOB headers CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/abi/*.h)
set(sources layout.c)
foreach(header IN LISTS headers)
  cmake_path(GET header STEM name)
  file(CONFIGURE OUTPUT ${name}.c CONTENT "#include \"abi/${name}.h\"\n")
  list(APPEND sources ${CMAKE_CURRENT_BINARY_DIR}/${name}.c)
endforeach()

add_library(abi_as_c11 OBJECT ${sources})
target_link_libraries(abi_as_c11 PRIVATE tf_abi)
target_compile_options(abi_as_c11 PRIVATE -pedantic-errors -Wstrict-prototypes)
set_target_properties(abi_as_c11 PROPERTIES C_EXTENSIONS OFF)
