tf_add_test(nemotron_bolt_test
  SOURCES plan_test.cpp ${PROJECT_SOURCE_DIR}/plugins/nemotron_bolt/plugin.cpp
  LIBRARIES tf_sdk)
