#include "ATen.h"

#if defined(__AVX512__) && !defined(__AVX512F__)
#error The code for AVX-512 needs its instructions.
#endif

extern "C" int cpu_adam() { return at_add(1, 2); }
