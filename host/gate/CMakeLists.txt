add_library(tf_gate STATIC access.cpp gate.cpp metrics.cpp request_log.cpp)
target_link_libraries(tf_gate PUBLIC tf_api PRIVATE tf_kernels tf_page PkgConfig::crypto)
