add_library(tf_loader STATIC build.cpp library_image.cpp plugin.cpp private_copy.cpp registry.cpp scan.cpp)
target_link_libraries(tf_loader PUBLIC tf_util PRIVATE Boost::headers ${CMAKE_DL_LIBS})
target_compile_definitions(tf_loader PRIVATE BOOST_DLL_USE_STD_FS)
