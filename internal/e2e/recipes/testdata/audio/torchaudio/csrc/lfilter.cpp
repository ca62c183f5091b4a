#include "ATen.h"

extern "C" int lfilter() { return at_add(1, 2); }
