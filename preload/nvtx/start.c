#include "preload/nvtx/start.h"

#include "core/clock.h"
#include "preload/nvtx/slots.h"

#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <pthread.h>

#define PATIENCE_NS (250 * NS_PER_MS) /* whoever asked for the path may not have been NVTX */
#define POLL_NS (NS_PER_MS / 20)

static pthread_t starter;
static const void *starters_code;
static int64_t deadline_ns;

void nvtx_start_begin(const void *caller)
{
    __atomic_store_n(&starters_code, caller, __ATOMIC_RELAXED);
    __atomic_store_n(&deadline_ns, INT64_MAX, __ATOMIC_RELAXED); /* a first read of the clock may take page faults */
    __atomic_store_n(&starter, pthread_self(), __ATOMIC_SEQ_CST);
    __atomic_store_n(&deadline_ns, clock_ns(CLOCK_MONOTONIC) + PATIENCE_NS, __ATOMIC_RELAXED);
}

void nvtx_start_end(void)
{
    __atomic_compare_exchange_n(&starter, &(pthread_t){pthread_self()}, 0, false, __ATOMIC_SEQ_CST, __ATOMIC_RELAXED);
}

void nvtx_start_wait(void)
{
    int saved_errno = errno;
    int64_t latest_ns = 0;
    for (pthread_t other; (other = __atomic_load_n(&starter, __ATOMIC_SEQ_CST)) && other != pthread_self();) {
        int64_t now_ns = clock_ns(CLOCK_MONOTONIC);
        latest_ns = latest_ns ? latest_ns : now_ns + PATIENCE_NS;
        if (now_ns >= MIN(latest_ns, __atomic_load_n(&deadline_ns, __ATOMIC_RELAXED)))
            break;
        clock_sleep(POLL_NS);
    }
    errno = saved_errno;
}

/* How an instance's nvtxGlobals begin. The symbol is hidden, so they are found by these values. */
struct instance {
    enum { INSTANCE_FRESH, INSTANCE_STARTED } state;
    NvtxExportTableCallbacks callbacks;
    NvtxExportTableVersionInfo version;
};

static void undo_starts_in(uintptr_t begin, uintptr_t end)
{
    for (uintptr_t at = roundup(begin, sizeof at); at + sizeof(struct instance) <= end; at += sizeof at) {
        struct instance *found = (void *)at;
        if (found->state == INSTANCE_STARTED && found->callbacks.struct_size == sizeof found->callbacks &&
            found->version.struct_size == sizeof found->version && found->version.version == NVTX_VERSION)
            found->state = INSTANCE_FRESH;
    }
}

/* Through dladdr(), whose lock a fork frees, unlike that of dl_iterate_phdr(). */
void nvtx_start_after_fork(void)
{
    Dl_info module;
    if (!starter || starter == pthread_self())
        return;
    starter = 0;
    if (!dladdr(starters_code, &module))
        return;
    const ElfW(Ehdr) *header = module.dli_fbase;
    const ElfW(Phdr) *segments = (const void *)((const char *)header + header->e_phoff);
    uintptr_t base = header->e_type == ET_DYN ? (uintptr_t)header : 0;
    for (const ElfW(Phdr) *segment = segments; segment < segments + header->e_phnum; segment++) {
        if (segment->p_type == PT_LOAD && segment->p_flags & PF_W)
            undo_starts_in(base + segment->p_vaddr, base + segment->p_vaddr + segment->p_filesz);
    }
}
