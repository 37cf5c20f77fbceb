// No exception crosses the ABI.
#pragma once

#include <cstdio>
#include <exception>
#include <new>

#include "sdk/error.h"

namespace tf::sdk {

inline tf_status fail(tf_error* error, tf_status status, const char* message) {
  if (error != nullptr && TF_HAS(error, tf_error, message))
    std::snprintf(error->message, sizeof(error->message), "%s", message);
  return status;
}

template <typename Call>
tf_status guarded(tf_error* error, const Call& call) noexcept {
  try {
    call();
    return TF_OK;
  } catch (const Error& thrown) {
    return fail(error, thrown.status(), thrown.what());
  } catch (const std::bad_alloc&) {
    return fail(error, TF_OUT_OF_MEMORY, "out of host memory");
  } catch (const std::exception& thrown) {
    return fail(error, TF_INTERNAL, thrown.what());
  } catch (...) {
    return fail(error, TF_INTERNAL, "an unknown exception was thrown");
  }
}

}  // namespace tf::sdk
