/* Lets programs that were built with GCC's sanitizers run under the preload. A program's own definitions win. */
#include "core/base.h"

/* AddressSanitizer ends a program in which another library comes before its own. zprof wraps no allocator, so that
 * is harmless. */
EXPORT __attribute__((no_sanitize("address"))) const char *__asan_default_options(void)
{
    return "verify_asan_link_order=0";
}

/* ThreadSanitizer sees our calls into libc but not the atomics that order them, and would report races. */
EXPORT const char *__tsan_default_suppressions(void)
{
    return "race:libzprof.so";
}
