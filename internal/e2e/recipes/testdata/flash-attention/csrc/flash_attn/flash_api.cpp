#include "ATen.h"

extern "C" int flash() { return at_add(1, 2); }
