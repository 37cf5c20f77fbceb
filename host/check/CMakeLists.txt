add_executable(tf-check
  child.cpp jobs.cpp library.cpp logprobs.cpp main.cpp model.cpp options.cpp promises.cpp report.cpp streams.cpp)
target_link_libraries(tf-check PRIVATE tf_kernels tf_models tf_json CLI11::CLI11)
# CLI11 and Boost.JSON are slow to optimise, and run once.
set_source_files_properties(options.cpp report.cpp PROPERTIES COMPILE_OPTIONS -O0)
set_source_files_properties(options.cpp PROPERTIES COMPILE_DEFINITIONS TF_VERSION="${PROJECT_VERSION}")
