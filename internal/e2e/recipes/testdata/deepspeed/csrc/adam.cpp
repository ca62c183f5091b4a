#include "ATen.h"

extern "C" int fused_adam() { return at_add(1, 2); }
