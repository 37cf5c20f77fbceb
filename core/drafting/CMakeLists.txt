add_library(tf_drafting STATIC acceptance.cpp adaptive_drafter.cpp copier.cpp cost_line.cpp depths.cpp)
target_link_libraries(tf_drafting PUBLIC tf_lanes)
