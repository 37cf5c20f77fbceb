file(GLOB ops CONFIGURE_DEPENDS ../ops/*.cu ../ops/conv/cuda*.cu ../ops/conv/cuda*.cpp)
target_sources(idol PRIVATE attention.cpp builder.cpp lowering.cpp target.cpp ${ops})
target_link_libraries(idol PRIVATE tf_sdk_blas)
