target_sources(tf_sdk PRIVATE corrector.cpp custom.cpp drafter.cpp lilicorr.cpp mtp.cpp)
