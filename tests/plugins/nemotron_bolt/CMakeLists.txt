tf_add_test(nemotron_bolt_test SOURCES plan_test.cpp $<TARGET_OBJECTS:nemotron_bolt> LIBRARIES tf_sdk)
