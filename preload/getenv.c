/* Answers for the injection variables, and for the one that names Kokkos's tool. */
#include "preload/auto/auto.h"
#include "preload/nvtx/start.h"
#include "preload/process/environment.h"
#include "preload/process/mode.h"
#include "preload/process/next.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static char *(*next_getenv)(const char *);

__attribute__((constructor)) static void find_next_getenv(void)
{
    __atomic_store_n(&next_getenv, NEXT(getenv), __ATOMIC_RELAXED);
}

/* For callers that come before our constructor, such as allocators, for whom even dlsym is too much. */
static char *search_environment(const char *name)
{
    size_t length = strlen(name);
    for (char **entry = environ; length && entry && *entry; entry++) {
        if (strncmp(*entry, name, length) == 0 && (*entry)[length] == '=')
            return *entry + length + 1;
    }
    return NULL;
}

/* Setting the injection variables is not enough: linked libraries' constructors read them before ours has run, and
 * hosts clear their environment. Every other name passes straight through. */
EXPORT char *getenv(const char *name)
{
    auto_notice_getenv(name);
    char *(*next)(const char *) = __atomic_load_n(&next_getenv, __ATOMIC_RELAXED);
    char *value = next ? next(name) : search_environment(name);
    if (!value && name[0] == 'K')
        return (char *)auto_answer_getenv(name, (uintptr_t)__builtin_return_address(0));
    bool is_nvtx = name[0] == 'N' && strcmp(name, NVTX_INJECTION_VARIABLE) == 0;
    if (!is_nvtx && (value || strcmp(name, CUDA_INJECTION_VARIABLE) != 0))
        return value;
    if (!value) {
        session_init();
        struct injection injection = environment_injection();
        value = (is_nvtx ? injection.nvtx : injection.cuda) ? (char *)environment_library_path() : NULL;
    }
    if (is_nvtx && value && !environment_other_tool(name))
        nvtx_start_begin(__builtin_return_address(0));
    return value;
}
