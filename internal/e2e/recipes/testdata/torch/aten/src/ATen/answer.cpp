#include "ATen.h"

int at_answer() { return 42; }
