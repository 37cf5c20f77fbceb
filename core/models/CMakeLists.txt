# Planning and loading need no tokenizer, so tools that work in token ids can do without it.
add_library(tf_model_plan STATIC
  plan/drafter_plan.cpp plan/latent_plan.cpp plan/layers.cpp plan/model_plan.cpp plan/plugin_plan.cpp
  plan/report_collector.cpp plan/summary.cpp plan/tower_plan.cpp language/load.cpp language/load_cache.cpp)
target_link_libraries(tf_model_plan PUBLIC tf_checkpoint tf_serving PRIVATE tf_hub_cache)

add_library(tf_models STATIC
  language/engine_swap.cpp language/lane_mover.cpp language/language_engine.cpp language/language_model.cpp
  language/model_text.cpp language/probe.cpp language/schedulers.cpp latent/engine.cpp latent/instance.cpp
  latent/rows_file.cpp reload/replace.cpp vision/image_embedder.cpp vision/media_encoder.cpp vision/request_media.cpp
  vision/row_cache.cpp vision/tower.cpp vision/tower_instance.cpp)
target_link_libraries(tf_models PUBLIC tf_chat tf_media tf_model_plan tf_text PRIVATE tf_xxhash)
