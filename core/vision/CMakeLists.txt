add_library(tf_vision STATIC image_embedder.cpp tower.cpp tower_instance.cpp)
target_link_libraries(tf_vision PUBLIC tf_model_plan)
