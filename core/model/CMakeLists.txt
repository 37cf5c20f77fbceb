# Planning and loading need no tokenizer, so tools that work in token ids can do without it.
add_library(tf_model_plan STATIC
  drafter_plan.cpp load.cpp load_cache.cpp plan.cpp report_collector.cpp successor_plan.cpp tower_plan.cpp)
target_link_libraries(tf_model_plan PUBLIC tf_checkpoint tf_drafting tf_lanes tf_loader tf_memory
  PRIVATE tf_hub_cache tf_kernel_records)

add_library(tf_model STATIC language_model.cpp)
target_link_libraries(tf_model PUBLIC tf_model_plan tf_chat tf_engine_swap tf_text tf_vision)
