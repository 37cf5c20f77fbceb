tf_add_plugin(nemotron_super SOURCES mtp.cpp plugin.cpp)
