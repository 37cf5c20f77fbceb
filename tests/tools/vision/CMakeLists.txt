add_library(tf-vision-rig MODULE rig.cpp)
target_link_libraries(tf-vision-rig PRIVATE tf_checkpoint tf_device tf_loader)
set_target_properties(tf-vision-rig PROPERTIES PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
target_compile_options(tf-vision-rig PRIVATE -O1)
