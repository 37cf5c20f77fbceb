target_sources(tf_sdk PRIVATE corrector.cpp drafter.cpp lilicorr.cpp mtp.cpp)
