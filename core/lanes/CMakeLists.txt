add_library(tf_lanes STATIC batcher.cpp generator.cpp request.cpp round.cpp sampler.cpp scheduler.cpp)
target_link_libraries(tf_lanes PUBLIC tf_device Threads::Threads)
