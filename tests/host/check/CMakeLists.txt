# The manual's worked example as an outsider's plugin, and the same plugin with faults.
add_library(outsider_objects OBJECT outsider.cpp row_sum_case.cpp)
target_link_libraries(outsider_objects PUBLIC tf_sdk)
if(TF_CUDA)
  target_sources(outsider_objects PRIVATE row_sum.cu)
endif()
tf_add_plugin(outsider FOLDER tests/plugins SOURCES $<TARGET_OBJECTS:outsider_objects>)
tf_add_plugin(faulty_outsider FOLDER tests/plugins SOURCES $<TARGET_OBJECTS:outsider_objects> faults.cpp)
