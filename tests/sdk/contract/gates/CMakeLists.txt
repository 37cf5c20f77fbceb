tf_add_test(contract_test SOURCES gates_test.cpp LIBRARIES tf_sdk_testing)
