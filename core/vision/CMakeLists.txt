add_library(tf_vision STATIC image_embedder.cpp row_cache.cpp sight.cpp tower.cpp tower_instance.cpp viewing.cpp)
target_link_libraries(tf_vision PUBLIC tf_media tf_model_plan PRIVATE tf_xxhash)
