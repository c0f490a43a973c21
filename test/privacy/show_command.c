/* Prints its own program and command as the host would store them, and then as the sampler would. */
#include "core/command_line.h"
#include "core/run.h"
#include "core/settings.h"

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

int main(void)
{
    static struct run run;
    static struct command_line line;
    settings_load_environment(true);
    run_join(&run);
    const pid_t pids[] = {0, getpid()};
    for (size_t index = 0; index < COUNT_OF(pids); index++) {
        command_line_read(&line, pids[index], program_invocation_short_name);
        printf("%s%c%s%c", line.program, 0, line.shown, 0);
    }
    return 0;
}
