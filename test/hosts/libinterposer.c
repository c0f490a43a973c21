/* Another preloaded tool: it replaces malloc with one that opens zones, and wraps _exit. */
#include <zprof.h>

#include <unistd.h>

void *__libc_malloc(size_t size);

void *malloc(size_t size)
{
    static __thread __attribute__((tls_model("initial-exec"))) int is_inside;
    if (is_inside)
        return __libc_malloc(size);
    is_inside = 1;
    zprof_zone_begin("malloc");
    void *memory = __libc_malloc(size);
    zprof_zone_end();
    is_inside = 0;
    return memory;
}

void _exit(int status)
{
    (void)!write(STDOUT_FILENO, "interposed\n", 11);
    ((void (*)(int))dlsym(RTLD_NEXT, "_exit"))(status);
    __builtin_unreachable();
}
