add_library(tf_sdk_testing STATIC
  support/random_drafters.cpp support/random_model.cpp support/random_weights.cpp support/test_device.cpp)
target_link_libraries(tf_sdk_testing PUBLIC tf_sdk GTest::gtest PRIVATE tf_device)

# An object library, because nothing refers to the tests that it registers.
add_library(tf_sdk_target_suite OBJECT support/drafter_suite.cpp support/pass_suite.cpp
  support/snapshot_suite.cpp support/target_suite.cpp)
target_link_libraries(tf_sdk_target_suite PUBLIC tf_sdk_testing)
target_compile_options(tf_sdk_target_suite PRIVATE -O1)

tf_add_test(sdk_test
  SOURCES
    checkpoint/binder_test.cpp
    checkpoint/config_test.cpp
    drafters/lilicorr_test.cpp
    engine/engine_test.cpp
    formats/formats_test.cpp
    formats/loading_test.cpp
    model/model_test.cpp
    ops/cpu_simd_test.cpp
    targets/cpu/cpu_target_test.cpp
  LIBRARIES tf_sdk_testing tf_sdk_target_suite PkgConfig::hwy)
