#include "ATen.h"

#ifdef USE_SYSTEM_NCCL
#include "torch/csrc/distributed/c10d/NCCLUtils.hpp"
#endif

int at_add(int a, int b) { return a + b; }
