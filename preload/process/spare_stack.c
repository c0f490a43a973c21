#include "preload/process/spare_stack.h"

#include "core/files.h"

#include <errno.h>
#include <signal.h>
#include <sys/mman.h>
#include <ucontext.h>

struct spare {
    char stack[256 * KIB];
    ucontext_t there, back;
    sigset_t mask;
    void (*work)(void *);
    void *context;
};

/* The spare becomes the alternate stack, or the next handler would start over the frames of this one. */
static void work_there(struct spare *spare)
{
    sigaltstack(&spare->there.uc_stack, NULL);
    pthread_sigmask(SIG_SETMASK, &spare->mask, NULL);
    spare->work(spare->context);
    pthread_sigmask(SIG_SETMASK, &spare->there.uc_sigmask, NULL);
}

bool with_spare_stack(void (*work)(void *), void *context)
{
    int saved_errno = errno;
    stack_t hosts;
    bool is_needed =
        sigaltstack(NULL, &hosts) == 0 && hosts.ss_flags & SS_ONSTACK && hosts.ss_size < sizeof(struct spare);
    struct spare *spare = is_needed ? pages_allocate(sizeof *spare) : NULL;
    errno = saved_errno;
    if (!is_needed)
        work(context);
    if (!spare)
        return !is_needed;
    spare->work = work;
    spare->context = context;
    sigfillset(&spare->there.uc_sigmask);
    pthread_sigmask(SIG_SETMASK, &spare->there.uc_sigmask, &spare->mask);
    getcontext(&spare->there);
    spare->there.uc_stack = (stack_t){.ss_sp = spare->stack, .ss_size = sizeof spare->stack};
    spare->there.uc_link = &spare->back;
    makecontext(&spare->there, (void (*)(void))work_there, 1, spare);
    swapcontext(&spare->back, &spare->there);
    hosts.ss_flags = 0;
    sigaltstack(&hosts, NULL);
    pthread_sigmask(SIG_SETMASK, &spare->mask, NULL);
    munmap(spare, sizeof *spare);
    return true;
}
