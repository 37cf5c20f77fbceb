add_library(tf_engine_swap STATIC engine_swap.cpp lane_mover.cpp warm_up.cpp)
target_link_libraries(tf_engine_swap PUBLIC tf_model_plan)

add_library(tf_reloader STATIC reload.cpp reloader.cpp trial.cpp)
target_link_libraries(tf_reloader PUBLIC tf_model_plan PRIVATE tf_latent)
