/* An observer of PyTorch's operators that does nothing: what any profiler of them pays at least. */
#include <stdbool.h>
#include <stddef.h>

struct observer {
    void **(*start)(void **result);
    void (*end)(void);
    double probability;
    bool scopes[10], needs[3];
};

static void **start(void **result)
{
    *result = NULL;
    return result;
}

static void end(void)
{
}

unsigned long add_empty_observer(unsigned long (*add_global_callback)(struct observer))
{
    return add_global_callback((struct observer){start, end, 1, .scopes = {true, true}});
}
