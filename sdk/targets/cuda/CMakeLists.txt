set(ops ${PROJECT_SOURCE_DIR}/sdk/ops)
target_sources(tf_sdk PRIVATE
  builder.cpp corrector.cpp graph.cpp lilicorr.cpp lowering.cpp mixers.cpp mtp.cpp proposer.cpp target.cpp transfer.cpp
  steerer.cpp upload.cpp
  ${PROJECT_SOURCE_DIR}/sdk/formats/repack.cu
  ${ops}/activation/cuda.cu ${ops}/attention/cuda.cu ${ops}/combine/cuda.cu ${ops}/draw/cuda.cu ${ops}/embed/cuda.cu
  ${ops}/gated_norm/cuda.cu ${ops}/linear/cuda.cpp ${ops}/linear/hopper.cu ${ops}/linear/sliced.cu ${ops}/linear/tiled.cu
  ${ops}/mamba_conv/cuda.cu ${ops}/mamba_scan/cuda.cu ${ops}/rms_norm/cuda.cu ${ops}/rope/cuda.cu ${ops}/route/cuda.cu)
target_link_libraries(tf_sdk PUBLIC CUDA::cudart)
