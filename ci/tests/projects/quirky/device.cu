__device__ int quirky_twice(int value) { return 2 * value; }
