target_sources(radio PRIVATE
  encoder.cpp layers.cpp staging.cpp target.cpp weights.cpp workspace.cpp
  ../ops/attention/hopper.cu ../ops/attention/portable.cu ../ops/glue/cuda.cu ../ops/layer_norm/cuda.cu
  ../ops/position/cuda.cu ../ops/resize/cuda.cu ../ops/shuffle/cuda.cu
  ../ops/attention/contract.cpp ../ops/glue/contract.cpp ../ops/layer_norm/contract.cpp ../ops/position/contract.cpp
  ../ops/resize/contract.cpp ../ops/shuffle/contract.cpp)
target_link_libraries(radio PRIVATE tf_sdk_blas)
