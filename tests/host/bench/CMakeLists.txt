tf_add_test(bench_test SOURCES rates_test.cpp LIBRARIES tf_bench_client)
