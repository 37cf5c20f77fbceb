add_library(tf_memory STATIC budget.cpp fit.cpp)
target_link_libraries(tf_memory PUBLIC tf_util)
