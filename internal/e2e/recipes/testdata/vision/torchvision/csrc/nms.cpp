#include "ATen.h"

extern "C" int nms() { return at_add(1, 2); }
