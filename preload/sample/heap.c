#include "preload/sample/heap.h"

#include "core/host_guard.h"
#include "core/log.h"
#include "core/settings.h"
#include "preload/process/redirect.h"
#include "preload/process/sampled_run.h"
#include "preload/process/sandbox.h"
#include "preload/sample/heap_samples.h"

#include <sys/mman.h>

/* All these take and give only integers and pointers, and ignore any further ones. */
typedef uintptr_t heap_function(uintptr_t a, uintptr_t b, uintptr_t c);
typedef uintptr_t map_function(uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d, uintptr_t e, uintptr_t f);

/* Each with its size. C++'s own operators call malloc(), but an allocator's do not. */
#define ALLOCATORS(X)   \
    X(malloc, a)        \
    X(calloc, (a * b))  \
    X(memalign, b)      \
    X(aligned_alloc, b) \
    X(valloc, a)        \
    X(_Znwm, a)         \
    X(_Znam, a)         \
    X(_ZnwmRKSt9nothrow_t, a) X(_ZnamRKSt9nothrow_t, a) X(_ZnwmSt11align_val_t, a) X(_ZnamSt11align_val_t, a)
#define RELEASERS(X) \
    X(free)          \
    X(free_sized)    \
    X(dallocx)       \
    X(sdallocx)      \
    X(_ZdlPv)        \
    X(_ZdaPv)        \
    X(_ZdlPvm)       \
    X(_ZdaPvm) X(_ZdlPvSt11align_val_t) X(_ZdaPvSt11align_val_t) X(_ZdlPvmSt11align_val_t) X(_ZdaPvmSt11align_val_t)
#define OF_HEAP(X) ALLOCATORS(X) RELEASERS(X) X(realloc) X(posix_memalign)
#define OF_MAPPINGS(X) X(mmap) X(mmap64) X(munmap) X(mremap)

#define DECLARE_HEAP(name, ...) static heap_function *real##_##name;
#define DECLARE_MAPPING(name) static map_function *real##_##name;
OF_HEAP(DECLARE_HEAP)
OF_MAPPINGS(DECLARE_MAPPING)

static struct exports allocator;

/* --- Hooks. The usual way through each ends in a jump. --- */

COLD static uintptr_t allocate(uintptr_t a, uintptr_t b, uintptr_t c, heap_function *real, size_t size)
{
    return heap_samples_add(real(a, b, c), size);
}

COLD static uintptr_t release(uintptr_t a, uintptr_t b, uintptr_t c, heap_function *real)
{
    heap_samples_remove(a);
    return real(a, b, c);
}

#define HOOK_ALLOCATOR(name, size)                                                                       \
    static uintptr_t on_##name(uintptr_t a, uintptr_t b, uintptr_t c)                                    \
    {                                                                                                    \
        return heap_passes_over(size) ? real##_##name(a, b, c) : allocate(a, b, c, real##_##name, size); \
    }
#define HOOK_RELEASER(name)                                                                         \
    static uintptr_t on_##name(uintptr_t a, uintptr_t b, uintptr_t c)                               \
    {                                                                                               \
        return heap_may_have_sampled(a) ? release(a, b, c, real##_##name) : real##_##name(a, b, c); \
    }
ALLOCATORS(HOOK_ALLOCATOR)
RELEASERS(HOOK_RELEASER)

static uintptr_t on_realloc(uintptr_t block, uintptr_t size, uintptr_t unused)
{
    if (heap_may_have_sampled(block))
        heap_samples_remove(block);
    return heap_passes_over(size) ? real_realloc(block, size, unused)
                                  : allocate(block, size, unused, real_realloc, size);
}

static int on_posix_memalign(uintptr_t *block, uintptr_t alignment, uintptr_t size)
{
    int error = (int)real_posix_memalign((uintptr_t)block, alignment, size);
    if (!error && !heap_passes_over(size))
        heap_samples_add(*block, size);
    return error;
}

/* What the allocator maps is counted as it hands that out. What cannot be written to takes no memory. */
static uintptr_t note_mapping(uintptr_t address, uintptr_t size, uintptr_t rights, uintptr_t flags, void *caller)
{
    bool counts = address != (uintptr_t)MAP_FAILED && rights & PROT_WRITE && flags & (MAP_ANONYMOUS | MAP_SHARED) &&
                  !(flags & (MAP_NORESERVE | MAP_STACK)) && !exports_holds(&allocator, (uintptr_t)caller);
    return counts && !heap_passes_over(size) ? heap_samples_add(address, size) : address;
}

#define HOOK_MAPPER(name)                                                                                       \
    static uintptr_t on_##name(uintptr_t wish, uintptr_t size, uintptr_t rights, uintptr_t flags, uintptr_t fd, \
                               uintptr_t offset)                                                                \
    {                                                                                                           \
        return note_mapping(real##_##name(wish, size, rights, flags, fd, offset), size, rights, flags,          \
                            __builtin_return_address(0));                                                       \
    }
HOOK_MAPPER(mmap)
HOOK_MAPPER(mmap64)

static uintptr_t on_munmap(uintptr_t address, uintptr_t size)
{
    heap_samples_remove(address);
    return real_munmap(address, size, 0, 0, 0, 0);
}

static uintptr_t on_mremap(uintptr_t old, uintptr_t old_size, uintptr_t size, uintptr_t flags, uintptr_t wish)
{
    bool was_sampled = heap_samples_remove(old);
    uintptr_t address = real_mremap(old, old_size, size, flags, wish, 0);
    bool counts = was_sampled && address != (uintptr_t)MAP_FAILED;
    return counts && !heap_passes_over(size) ? heap_samples_add(address, size) : address;
}

/* --- Starting --- */

struct hook {
    const char *name;
    void *hook, *real; /* the second is where to keep the original */
};

#define HOOK(name, ...) {#name, on_##name, &real##_##name},

static int redirect(const struct exports *library, const struct hook *hooks, size_t count)
{
    struct redirection redirections[count];
    size_t found = 0;
    for (const struct hook *hook = hooks; hook < hooks + count; hook++) {
        ElfW(Sym) *symbol = exports_symbol(library, hook->name);
        if (symbol && ELF64_ST_TYPE(symbol->st_info) == STT_FUNC) {
            *(uintptr_t *)hook->real = library->base + symbol->st_value;
            redirections[found++] = (struct redirection){symbol, .hook = hook->hook};
        }
    }
    return redirect_functions(library, redirections, found);
}

/* Each by itself, since a sanitizer stands in for only some. */
static bool redirect_mappings(void)
{
    const struct hook hooks[] = {OF_MAPPINGS(HOOK)};
    struct exports mapper;
    for (const struct hook *hook = hooks; hook < hooks + COUNT_OF(hooks); hook++) {
        if (!exports_with(hook->name, &mapper) || redirect(&mapper, hook, 1))
            return false;
    }
    return true;
}

static const char *start(void)
{
    const struct hook of_heap[] = {OF_HEAP(HOOK)};
    if (!exports_with("malloc", &allocator) || !*allocator.path)
        return "the program has an allocator built in";
    if (!slot_find_shortcut())
        return "libzprof.so was loaded late; preload it, or use `zprof run`";
    if (!sandbox_allows_shared_memory())
        return "the program is in a sandbox of its own";
    if (!heap_samples_start() || redirect(&allocator, of_heap, COUNT_OF(of_heap)) || !redirect_mappings())
        return "its hooks cannot be put in place";
    return NULL;
}

void heap_start(void)
{
    static bool was_tried;
    if (setting_number(SETTING_MEMORY) != MEMORY_BY_HEAP || was_tried)
        return;
    GUARD_HOST();
    was_tried = true;
    const char *fault =
        sampled_run_has_samples() ? start() : "the run is not sampled; use `zprof run`, or ZPROF_SAMPLE=on";
    if (fault)
        log_warn("ZPROF_MEMORY=heap does not follow this process's allocations: %s", fault);
}
