add_library(tf_worker_main STATIC loaded_models.cpp outbox.cpp worker.cpp)
target_link_libraries(tf_worker_main PUBLIC tf_served_models)
