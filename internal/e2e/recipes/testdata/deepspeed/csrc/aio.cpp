#include <libaio.h>

#include "ATen.h"

extern "C" int aio_size() { return sizeof(iocb); }
