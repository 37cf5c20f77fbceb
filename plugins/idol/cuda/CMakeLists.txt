file(GLOB ops CONFIGURE_DEPENDS ../ops/*/cuda*.cu ../ops/*/cuda*.cpp)
target_sources(idol PRIVATE attention.cpp builder.cpp lowering.cpp target.cpp weights.cpp ${ops})
target_link_libraries(idol PRIVATE tf_sdk_blas)
