#include "preload/process/facts.h"

#include "core/clock.h"
#include "core/command_line.h"
#include "core/files.h"
#include "core/settings.h"
#include "core/write/names.h"
#include "preload/process/mode.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

static int noted_rank = -1;

static void note_cpu(void)
{
    static char facts[1024];
    file_read_text("/proc/cpuinfo", facts, sizeof facts);
    char *line = strstr(facts, "model name"), *model = line ? strstr(line, ": ") : NULL;
    if (model) {
        model[strcspn(model, "\n")] = '\0';
        fact_set(FACT_RUN, RUN_CPU, model + strlen(": "));
    }

    /* The least of a few tries, since an interrupt may land in one. */
    uint64_t least = UINT64_MAX;
    for (int try = 0; try < 3; try++) {
        uint64_t first = clock_ticks(), last = first;
        for (int read = 0; read < CLOCK_COST_READS; read++)
            last = clock_ticks();
        least = MIN(least, last - first);
    }
    snprintf(facts, sizeof facts, "%llu", (unsigned long long)least);
    fact_set(FACT_RUN, RUN_CLOCK_COST, facts);
}

void facts_note_process(void)
{
    static struct command_line line;
    command_line_read(&line, 0, program_invocation_short_name);
    fact_set(FACT_RUN, RUN_COMMAND, line.shown);
    fact_set(FACT_RUN, RUN_PROGRAM, line.program);
    fact_set(FACT_RUN, RUN_ARGUMENTS, setting_text(SETTING_ARGUMENTS));
    const char *home = secure_getenv("HOME");
    if (home)
        fact_set(FACT_RUN, RUN_HOME, home);

    char namespace[40] = "";
    if (session_run.folder[0] && readlink("/proc/self/ns/pid", namespace, sizeof namespace - 1) > 0)
        fact_set(FACT_RUN, RUN_PID_NAMESPACE, namespace);
    struct utsname system;
    if (uname(&system) == 0)
        fact_set(FACT_RUN, RUN_HOST, system.nodename);
    for (enum setting setting = 0; setting < SETTING_COUNT; setting++) {
        if (setting_is_set(setting))
            fact_set(FACT_SETTING, setting, setting_text(setting));
    }
    note_cpu();
}

int facts_note_rank(void)
{
    int rank = noted_rank = run_find_rank();
    if (rank >= 0) {
        char text[16];
        snprintf(text, sizeof text, "%d", rank);
        fact_set(FACT_RUN, RUN_RANK, text);
    }
    return rank;
}

void facts_note_late_rank(void)
{
    /* A launcher may set the variable for each of its children in turn. Under `zprof run`, that is the first process.
     */
    bool is_launcher = (session_run.folder[0] ? getppid() : getpid()) == session_run.first_pid;
    if (!is_launcher && run_find_rank() != noted_rank)
        facts_note_rank();
}
