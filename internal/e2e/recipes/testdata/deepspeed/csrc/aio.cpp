#include <libaio.h>

extern "C" int aio_size() { return sizeof(iocb); }
