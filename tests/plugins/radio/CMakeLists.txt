tf_add_test(radio_resize_test SOURCES resize_test.cpp ${PROJECT_SOURCE_DIR}/plugins/radio/ops/resize.cpp)
