/* Reaches the definition of a libc function that zprof's own hides: libc's, or another interposer's. */
#pragma once

#include <dlfcn.h>

#define NEXT(function) ((__typeof__(&(function)))dlsym(RTLD_NEXT, #function))

/* For functions that signal handlers and vfork children call, where dlsym is unsafe. `list` applies its argument to
 * each of them. */
#define FIND_NEXT_AT_LOAD(list)                                                           \
    list(DECLARE_NEXT) __attribute__((constructor)) static void find_next_functions(void) \
    {                                                                                     \
        list(FIND_NEXT)                                                                   \
    }
#define DECLARE_NEXT(function) static __typeof__(&(function)) next_##function;
#define FIND_NEXT(function) next_##function = NEXT(function);
#define NEXT_OF(function) (next_##function ? next_##function : NEXT(function))
#define CALL_NEXT(function, ...) NEXT_OF(function)(__VA_ARGS__)
