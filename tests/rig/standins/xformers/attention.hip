#include <ck_tile/core.hpp>
#include <hip/hip_runtime.h>

#warning stands for a warning that only a newer compiler gives

__global__ void attend(float* values) { values[threadIdx.x] *= STAND_IN_SCALE; }

extern "C" bool is_ck_fmha_available(double) { return true; }
