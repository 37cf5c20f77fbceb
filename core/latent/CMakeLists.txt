add_library(tf_latent STATIC instance.cpp model.cpp plan.cpp rows_file.cpp)
target_link_libraries(tf_latent PUBLIC tf_model_plan PRIVATE tf_json tf_kernel_records)
