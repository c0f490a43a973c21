/* A libcudart that does nothing, so that what a hook adds is all there is to time. */
#include <stddef.h>

int cudaMemsetAsync(void *memory, int value, size_t size, void *stream)
{
    return memory || value || !size || stream;
}
