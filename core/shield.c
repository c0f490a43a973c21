#include "core/shield.h"

#include <errno.h>
#include <pthread.h>
#include <time.h>
#include <unwind.h>

struct shield shield_raise(bool block_all_signals)
{
    struct shield shield = {.saved_errno = errno};
    sigset_t blocked;
    if (block_all_signals) {
        sigfillset(&blocked);
        /* Blocking a signal that the thread raises on itself kills the process; sandboxes and collectors use these. */
        sigdelset(&blocked, SIGSYS);
        sigdelset(&blocked, SIGSEGV);
    } else {
        sigemptyset(&blocked);
        sigaddset(&blocked, SIGPIPE);
        sigaddset(&blocked, SIGXFSZ);
    }
    pthread_sigmask(SIG_BLOCK, &blocked, &shield.mask);
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &shield.cancel_state);
    /* Simulations trap on 0/0, which is how the report says "not measured". Threads started here inherit this too. */
    fegetenv(&shield.floating_point);
    fesetenv(FE_DFL_ENV);
    return shield;
}

void shield_lower(const struct shield *shield)
{
    fesetenv(&shield->floating_point);
    pthread_setcancelstate(shield->cancel_state, NULL);
    pthread_sigmask(SIG_SETMASK, &shield->mask, NULL);
    errno = shield->saved_errno;
}

void shield_discard_signal_of(int error)
{
    if (error != EPIPE && error != EFBIG)
        return;
    sigset_t raised;
    sigemptyset(&raised);
    sigaddset(&raised, error == EPIPE ? SIGPIPE : SIGXFSZ);
    sigtimedwait(&raised, NULL, &(struct timespec){0});
}

enum walk_result { WALK_CUT_SHORT, WALK_REACHED_TOP, WALK_MET_SIGNAL_FRAME };

static _Unwind_Reason_Code inspect_frame(struct _Unwind_Context *context, void *result)
{
    int interrupted = 0;
    _Unwind_Ptr address = _Unwind_GetIPInfo(context, &interrupted);
    if (!interrupted && address)
        return _URC_NO_REASON;
    *(enum walk_result *)result = interrupted ? WALK_MET_SIGNAL_FRAME : WALK_REACHED_TOP;
    return _URC_NORMAL_STOP;
}

bool inside_signal_handler(void)
{
    stack_t alternate; /* asked first, since such a stack may be too small for the unwinder */
    if (sigaltstack(NULL, &alternate) == 0 && alternate.ss_flags & SS_ONSTACK)
        return true;

    enum walk_result result = WALK_CUT_SHORT;
    _Unwind_Backtrace(inspect_frame, &result);
    if (result != WALK_CUT_SHORT)
        return result == WALK_MET_SIGNAL_FRAME;

    /* Code without unwind tables hides the rest of the stack. A running handler blocks its own signal. */
    sigset_t blocked;
    pthread_sigmask(SIG_BLOCK, NULL, &blocked);
    return !sigisemptyset(&blocked);
}
