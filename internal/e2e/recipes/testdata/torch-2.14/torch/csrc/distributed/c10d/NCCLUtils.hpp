#include <nccl.h>

static_assert(NCCL_MAJOR * 100 + NCCL_MINOR >= 223, "NCCL version must be 2.23 or later");
