add_executable(tf-host
  any_plan.cpp chat.cpp foreign_words.cpp hub.cpp latent.cpp main.cpp new_plugin.cpp options.cpp piped_input.cpp
  report.cpp serve.cpp)
target_link_libraries(tf-host PRIVATE tf_gate tf_hub tf_kernels tf_media tf_verify tf_worker_main CLI11::CLI11)
target_compile_definitions(tf-host PRIVATE TF_VERSION="${PROJECT_VERSION}")
# CLI11 is slow to optimise, and runs once.
set_source_files_properties(options.cpp PROPERTIES COMPILE_OPTIONS -O0)

# The program finds the bundled model at ../models/demo and a new plugin's files at ../template and ../sources.
# The links are relative, so that the tree can be moved.
file(REAL_PATH ${PROJECT_BINARY_DIR} build_folder)
file(REAL_PATH ${PROJECT_SOURCE_DIR} source_folder)
file(RELATIVE_PATH bundled_model ${build_folder}/models ${source_folder}/models/demo)
if(NOT build_folder STREQUAL source_folder)
  file(MAKE_DIRECTORY ${build_folder}/models)
  file(CREATE_LINK ${bundled_model} ${build_folder}/models/demo SYMBOLIC)
endif()
file(RELATIVE_PATH template ${build_folder} ${source_folder}/sdk/template)
file(CREATE_LINK ${template} ${build_folder}/template SYMBOLIC)
file(RELATIVE_PATH llama ${build_folder}/sources ${source_folder}/plugins/llama)
file(MAKE_DIRECTORY ${build_folder}/sources)
file(CREATE_LINK ${llama} ${build_folder}/sources/llama SYMBOLIC)
