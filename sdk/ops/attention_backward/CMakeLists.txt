# The kernels themselves are compiled by the unit that names them.
if(TF_CUDA)
  target_sources(tf_sdk PRIVATE cases.cpp cases_prep.cpp cases_scores.cpp)
endif()
