__global__ void fill(int *x) { x[threadIdx.x] = 1; }
