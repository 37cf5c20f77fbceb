tf_add_plugin(families FOLDER tests/families SOURCES plugin.cpp CUDA_SOURCES soft_cap.cu)
