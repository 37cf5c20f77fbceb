target_sources(radio PRIVATE
  lowering.cpp target.cpp weights.cpp
  ../ops/attention/hopper.cu ../ops/attention/portable.cu ../ops/glue.cu ../ops/layer_norm.cu ../ops/position.cu
  ../ops/resize.cu ../ops/shuffle.cu ../ops/attention/contract.cpp ../ops/linear_case.cpp ../ops/shuffle_case.cpp)
target_link_libraries(radio PRIVATE tf_sdk_blas)
