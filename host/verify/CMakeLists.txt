add_library(tf_verify STATIC
  agreement.cpp answers.cpp latent_gate.cpp perplexity.cpp promises.cpp reading.cpp replies.cpp report.cpp setup.cpp speed.cpp
  stored_weights.cpp verify.cpp)
target_link_libraries(tf_verify PUBLIC tf_generation)
target_compile_definitions(tf_verify PRIVATE TF_VERSION="${PROJECT_VERSION}")
