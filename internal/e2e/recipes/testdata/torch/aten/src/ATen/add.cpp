#include "ATen.h"

static_assert(__cplusplus >= 201703L, "the compiler must default to C++17");

int at_add(int a, int b) { return a + b; }
