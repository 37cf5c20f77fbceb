add_library(tf_api STATIC
  api.cpp embeddings.cpp fields.cpp json_text.cpp openai_messages.cpp openai_reply.cpp openai_request.cpp relay.cpp
  errors.cpp latents.cpp reload.cpp slow_work.cpp status.cpp)
target_link_libraries(tf_api PUBLIC tf_http tf_reloader tf_served_models)
