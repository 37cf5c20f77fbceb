tf_add_plugin(nemotron_bolt SOURCES plugin.cpp)
