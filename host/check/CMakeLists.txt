add_executable(tf-check conformance.cpp main.cpp options.cpp report.cpp)
target_link_libraries(tf-check PRIVATE tf_kernels tf_loader tf_device tf_json CLI11::CLI11)
# CLI11 and Boost.JSON are slow to optimise, and run once.
set_source_files_properties(options.cpp report.cpp PROPERTIES COMPILE_OPTIONS -O0)
