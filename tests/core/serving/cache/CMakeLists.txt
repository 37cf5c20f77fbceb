tf_add_test(core_cache_test SOURCES cache_test.cpp LIBRARIES tf_serving tf_core_fixtures)
# The test stands in for write(), to fill the disk.
target_link_options(core_cache_test PRIVATE LINKER:--wrap=write)
