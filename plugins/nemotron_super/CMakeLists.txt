tf_add_plugin(nemotron_super SOURCES plugin.cpp)
