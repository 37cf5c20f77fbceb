add_library(tf_api STATIC
  anthropic_reply.cpp anthropic_request.cpp api.cpp body.cpp common_fields.cpp embeddings.cpp errors.cpp fields.cpp
  history.cpp json_text.cpp latents.cpp logprobs.cpp openai_reply.cpp openai_request.cpp relay.cpp reload.cpp
  reply_bounds.cpp reply_writer.cpp responses_reply.cpp responses_request.cpp slow_work.cpp status.cpp
  response_store.cpp stored_turns.cpp tokenizer_info.cpp toolbox.cpp)
target_link_libraries(tf_api PUBLIC tf_http tf_served_models)
