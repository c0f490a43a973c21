#include "preload/process/mode.h"

#include <unistd.h>

unsigned session_bound_mode;
struct run session_run;

static pid_t own_pid;

void session_claim_process(void)
{
    own_pid = getpid();
}

bool session_is_own_process(void)
{
    return own_pid == getpid();
}
