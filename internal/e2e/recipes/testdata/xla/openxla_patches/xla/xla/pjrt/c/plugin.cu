__global__ void plugin(int *x) { *x = 1; }
extern "C" void *GetPjrtApi() { return (void *)plugin; }
