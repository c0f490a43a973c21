/* Makes its first CUDA call in the way that its argument names. The tests find the lines by their comments. */
#include <cstring>

__device__ float table[4];

__global__ void plain_kernel(float *)
{
}

template <typename T> __global__ void template_kernel(T *)
{
}

int main(int, char **arguments)
{
    float host[4] = {};
    if (!strcmp(arguments[1], "copy"))
        cudaMemcpy(nullptr, host, sizeof host, cudaMemcpyHostToDevice); // site: copy
    if (!strcmp(arguments[1], "wrapper"))
        cudaMemcpyToSymbol(table, host, sizeof host); // site: wrapper
    if (!strcmp(arguments[1], "launch"))
        plain_kernel<<<1, 1>>>(nullptr); // site: launch
    if (!strcmp(arguments[1], "template"))
        template_kernel<float><<<1, 1>>>(nullptr); // site: template
    return 0;
}
