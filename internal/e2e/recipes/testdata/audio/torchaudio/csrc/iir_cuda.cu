__global__ void iir(int *x) { *x = 1; }
