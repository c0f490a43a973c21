/* Built by nvcc against the real shared cudart. It runs on whatever its calls return. */
#include <cstdio>

namespace physics
{
template <typename T> __global__ void scale(T *values, T factor)
{
    if (values)
        values[threadIdx.x] *= factor;
}
} // namespace physics

int main()
{
    float *values = nullptr;
    int result = cudaMalloc(&values, 1024);
    for (int i = 0; i < 3; i++)
        physics::scale<<<dim3(4, 2), 32, 64>>>(values, 2.0f);
    printf("%d %d\n", result, cudaDeviceSynchronize());
}
