add_library(tf_worker STATIC
  catalog.cpp channel.cpp ledger.cpp next_turns.cpp process.cpp reloader.cpp remote_jobs.cpp supervisor.cpp watchdog.cpp)
target_link_libraries(tf_worker PUBLIC tf_models Boost::headers)
