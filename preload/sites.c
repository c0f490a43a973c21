#include "preload/sites.h"

#include "core/cuda_libraries.h"
#include "core/log.h"
#include "core/shield.h"
#include "core/write/names.h"

#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <link.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <unwind.h>

#define UNWINDER_LIBRARY "libunwind.so.8"
#define MAX_DEPTH 40 /* a CUPTI callback may lie 20 frames below the program's own */
#define MAX_MODULES 256

struct module {
    uintptr_t start, end, base;
    name_id id;
    enum library_owner owner;
};

/* Guards all that follows. It is also held across fork: unwinding takes a lock of the loader's, which a child would
 * inherit locked. It checks for errors, so that a signal handler cannot wait for its own thread. */
static pthread_mutex_t lock = PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;
static bool locked_for_fork;
static struct module modules[MAX_MODULES]; /* those that stacks have passed through */
static size_t module_count;
static unsigned long long unloads_seen;
/* libunwind's fast trace remembers frame layouts by address, and cannot be told to forget them. */
static bool fast_trace_is_stale;

static int (*fast_trace)(void **addresses, int size); /* unw_backtrace() */
static enum { UNWINDER_UNTRIED, UNWINDER_READY, UNWINDER_ABSENT } unwinder_state;

/* --- The unwinder --- */

static void before_fork(void)
{
    locked_for_fork = pthread_mutex_lock(&lock) == 0;
}

static void after_fork_in_parent(void)
{
    if (locked_for_fork)
        pthread_mutex_unlock(&lock);
}

static void after_fork_in_child(void)
{
    lock = (pthread_mutex_t)PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;
}

/* No lock is held over the loader's calls: a constructor that copies may hold the loader's lock and want ours. */
COLD static void load_unwinder(void)
{
    SHIELD_HOST();
    void *library = dlopen(UNWINDER_LIBRARY, RTLD_NOW | RTLD_LOCAL);
    void *found = library ? dlsym(library, "unw_backtrace") : NULL;
    if (!found) {
        const char *cause = dlerror();
        log_warn_once("CUDA calls will have no call sites: %s. Install libunwind (libunwind8 on Debian and Ubuntu), "
                      "or set ZPROF_BACKTRACE=off",
                      cause);
        __atomic_store_n(&unwinder_state, UNWINDER_ABSENT, __ATOMIC_RELAXED);
        return;
    }

    static bool claimed;
    if (!__atomic_exchange_n(&claimed, true, __ATOMIC_RELAXED))
        pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
    if (pthread_mutex_lock(&lock) == 0) {
        fast_trace = found;
        __atomic_store_n(&unwinder_state, UNWINDER_READY, __ATOMIC_RELAXED);
        pthread_mutex_unlock(&lock);
    }
}

struct stack {
    void *addresses[MAX_DEPTH];
    int depth;
};

static _Unwind_Reason_Code add_address(struct _Unwind_Context *context, void *stack_so_far)
{
    struct stack *stack = stack_so_far;
    stack->addresses[stack->depth++] = (void *)_Unwind_GetIP(context);
    return stack->depth < MAX_DEPTH ? _URC_NO_REASON : _URC_NORMAL_STOP;
}

/* The compiler's unwinder remembers nothing, and is ten times as fast as stepping with libunwind. */
static void unwind(struct stack *stack)
{
    errno = 0; /* libunwind 1.6 spins if it finds EINTR there */
    stack->depth = fast_trace_is_stale ? 0 : fast_trace(stack->addresses, MAX_DEPTH);
    if (fast_trace_is_stale)
        _Unwind_Backtrace(add_address, stack);
}

/* --- Modules --- */

static void read_build_id(const struct dl_phdr_info *info, const ElfW(Phdr) * segment, struct module_entry *entry)
{
    size_t alignment = segment->p_align == 8 ? 8 : 4;
    const char *next = (const char *)(info->dlpi_addr + segment->p_vaddr), *end = next + segment->p_filesz;
    while (next + sizeof(ElfW(Nhdr)) <= end) {
        const ElfW(Nhdr) *note = (const void *)next;
        const char *content = next + roundup(sizeof *note + note->n_namesz, alignment);
        next = content + roundup(note->n_descsz, alignment);
        if (next <= end && note->n_type == NT_GNU_BUILD_ID && note->n_namesz == sizeof ELF_NOTE_GNU &&
            memcmp(note + 1, ELF_NOTE_GNU, sizeof ELF_NOTE_GNU) == 0) {
            entry->build_id_size = MIN(note->n_descsz, sizeof entry->build_id);
            memcpy(entry->build_id, content, entry->build_id_size);
        }
    }
}

static void store_module(const struct dl_phdr_info *info, struct module *module)
{
    static struct { /* too large for the stacks that some hosts' threads have */
        struct module_entry entry;
        char path[PATH_MAX];
    } stored;
    stored.entry = (struct module_entry){.base = info->dlpi_addr};
    for (int index = 0; index < info->dlpi_phnum; index++) {
        if (info->dlpi_phdr[index].p_type == PT_NOTE)
            read_build_id(info, &info->dlpi_phdr[index], &stored.entry);
    }
    const char *name = info->dlpi_name[0] ? info->dlpi_name : "/proc/self/exe";
    if (!realpath(name, stored.path))
        *stpncpy(stored.path, info->dlpi_name[0] ? name : program_invocation_name, PATH_MAX - 1) = '\0';

    bool is_zprof = (uintptr_t)modules >= module->start && (uintptr_t)modules < module->end;
    module->owner = is_zprof ? LIBRARY_CUDA_CORE : library_owner_of(name);
    module->id = name_of_bytes(ENTRY_MODULE, &stored, sizeof stored.entry + strlen(stored.path));
}

/* On entry, the module's `start` is the address to look for. */
static int match_module(struct dl_phdr_info *info, size_t size, void *wanted)
{
    (void)size;
    struct module module = {.start = UINTPTR_MAX, .base = info->dlpi_addr}, *result = wanted;
    for (const ElfW(Phdr) *segment = info->dlpi_phdr; segment < info->dlpi_phdr + info->dlpi_phnum; segment++) {
        if (segment->p_type == PT_LOAD) {
            module.start = MIN(module.start, module.base + segment->p_vaddr);
            module.end = MAX(module.end, module.base + segment->p_vaddr + segment->p_memsz);
        }
    }
    if (result->start < module.start || result->start >= module.end)
        return 0;
    store_module(info, &module);
    *result = module;
    return 1;
}

/* Its id is 0 if the address lies in none, as generated code does. */
COLD static struct module ask_loader(uintptr_t address)
{
    struct module module = {.start = address};
    dl_iterate_phdr(match_module, &module);
    return module;
}

static struct module module_at(uintptr_t address)
{
    for (const struct module *known = modules; known < modules + module_count; known++) {
        if (address - known->start < known->end - known->start)
            return *known;
    }
    struct module module = ask_loader(address);
    if (module.id && module_count < MAX_MODULES)
        modules[module_count++] = module;
    return module;
}

static int read_unloads(struct dl_phdr_info *info, size_t size, void *unloads)
{
    (void)size;
    *(unsigned long long *)unloads = info->dlpi_subs;
    return 1;
}

/* Another library may now lie where an unloaded one did. */
static void forget_unloaded_modules(void)
{
    unsigned long long unloads = 0;
    dl_iterate_phdr(read_unloads, &unloads);
    if (likely(unloads == unloads_seen))
        return;
    unloads_seen = unloads;
    for (size_t index = module_count; index-- > 0;) {
        if (ask_loader(modules[index].start).id != modules[index].id) {
            modules[index] = modules[--module_count];
            fast_trace_is_stale = true;
        }
    }
}

/* --- Sites --- */

static name_id capture_locked(void)
{
    forget_unloaded_modules();
    struct stack stack;
    unwind(&stack);

    struct site_frame frames[SITE_MAX_FRAMES];
    size_t count = 0;
    struct module module = {0};
    bool last_was_toolkit = false;
    /* Frames past the last that is kept are looked up too, since libunwind now remembers their modules. */
    for (int level = 0; level < stack.depth; level++) {
        uintptr_t address = (uintptr_t)stack.addresses[level];
        if (address < module.start || address >= module.end)
            module = module_at(address);
        if (!module.id || count == SITE_MAX_FRAMES)
            continue;
        if (module.owner == LIBRARY_CUDA_CORE) {
            count = 0; /* what lay further in was called by CUDA, as pthread_once is */
            continue;
        }
        /* Of a run of frames in cuBLAS or its like, the outermost says what the program called. */
        bool is_toolkit = module.owner == LIBRARY_CUDA_TOOLKIT;
        count -= count && is_toolkit && last_was_toolkit;
        last_was_toolkit = is_toolkit;
        frames[count++] = (struct site_frame){module.id, address - module.base};
    }
    name_id site = count ? name_of_bytes(ENTRY_SITE, frames, count * sizeof frames[0]) : 0;
    return site == NAME_TABLE_FULL ? 0 : site;
}

name_id site_capture(void)
{
    if (unlikely(__atomic_load_n(&unwinder_state, __ATOMIC_RELAXED) == UNWINDER_UNTRIED))
        load_unwinder();
    if (__atomic_load_n(&unwinder_state, __ATOMIC_RELAXED) != UNWINDER_READY)
        return 0;

    /* Not a whole shield: blocking signals would cost more than the unwinding does. */
    int saved_errno = errno, cancel_state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    name_id site = 0;
    if (pthread_mutex_lock(&lock) == 0) {
        site = capture_locked();
        pthread_mutex_unlock(&lock);
    }
    pthread_setcancelstate(cancel_state, NULL);
    errno = saved_errno;
    return site;
}
