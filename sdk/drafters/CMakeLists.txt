target_sources(tf_sdk PRIVATE lilicorr.cpp)
