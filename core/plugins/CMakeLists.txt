add_library(tf_loader STATIC
  build.cpp copy_folders.cpp language_instance.cpp library_image.cpp plugin.cpp private_copy.cpp retired_addresses.cpp registry.cpp scan.cpp
  unserved.cpp kernels/records.cpp)
target_link_libraries(tf_loader PUBLIC tf_device PRIVATE Boost::headers tf_json ${CMAKE_DL_LIBS})
target_compile_definitions(tf_loader PRIVATE BOOST_DLL_USE_STD_FS)

add_library(tf_kernels STATIC kernels/gate.cpp kernels/limits.cpp kernels/live.cpp kernels/records_json.cpp)
target_link_libraries(tf_kernels PUBLIC tf_loader tf_json)
if(TF_CUDA)
  target_link_libraries(tf_kernels PRIVATE CUDA::cudart)
endif()
