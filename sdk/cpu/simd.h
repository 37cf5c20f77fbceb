// Comes before any Highway header. The kernels keep vectors in arrays, which rules out the instruction sets whose
// vectors have no fixed size; Arm runs NEON.
#pragma once

#define HWY_DISABLED_TARGETS (HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128 | HWY_RVV | HWY_SSSE3)

// Puts a small array of vectors in registers.
#define TF_UNROLL _Pragma("GCC unroll 16")
#define TF_KEEP_ROLLED _Pragma("GCC unroll 1")
