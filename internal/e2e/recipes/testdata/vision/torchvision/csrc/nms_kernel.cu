__global__ void nms_kernel(int *x) { *x = 1; }
