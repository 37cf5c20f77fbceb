target_sources(tf_sdk PRIVATE snapshots.cpp)
