#include "scripts/cli/check/in_turn.h"

#include "core/log.h"
#include "scripts/cli/command.h"
#include "scripts/cli/side_input.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define LOG_SHOWN_BYTES 4000

struct turn {
    enum side side;
    char *command, *report, *log;
    int status;
};

static volatile sig_atomic_t running_pids[SIDES], stopping_signal;

static void pass_signal_on(int number)
{
    stopping_signal = number;
    for (enum side side = 0; side < SIDES; side++) {
        if (running_pids[side] > 0 && number == SIGTERM) /* a terminal sends the others to the whole group */
            kill(running_pids[side], number);
    }
}

static void catch_signals(void (*handler)(int))
{
    static const int numbers[] = {SIGINT, SIGTERM, SIGHUP};
    for (size_t index = 0; index < COUNT_OF(numbers); index++) {
        if (signal(numbers[index], handler) == SIG_IGN)
            signal(numbers[index], SIG_IGN);
    }
}

/* `core` is -1 for any. */
static _Noreturn void become_run(const struct turn *turn, const struct report_options *options, int core)
{
    cpu_set_t cores = {0};
    if (core >= 0)
        CPU_SET(core, &cores);
    catch_signals(SIG_DFL);
    prctl(PR_SET_PDEATHSIG, SIGKILL); /* nobody would read its report */
    int nothing = open("/dev/null", O_RDONLY | O_CLOEXEC);
    int log = open(turn->log, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (dup2(nothing, STDIN_FILENO) < 0 || dup2(log, STDOUT_FILENO) < 0 || dup2(log, STDERR_FILENO) < 0)
        _exit(EXIT_BAD_INPUT);
    if (core >= 0 && sched_setaffinity(0, sizeof cores, &cores) != 0) {
        log_warn("cannot keep to one core: %s", error_text(errno));
        _exit(EXIT_BAD_INPUT);
    }
    /* The check does not use call sites, and naming them takes time. */
    char *words[12] = {"zprof", "run", "--backend=report", "--backtrace=off", text_format("--report=%s", turn->report)};
    int count = 5;
    if (options->root)
        words[count++] = text_format("--root=%s", options->root);
    if (options->frame)
        words[count++] = text_format("--frame=%s", options->frame);
    if (options->warmup >= 0)
        words[count++] = text_format("--warmup=%lld", (long long)options->warmup);
    words[count++] = "/bin/sh";
    words[count++] = "-c";
    words[count] = turn->command;
    /* Afresh, or the program's peak memory would be at least what this process has come to hold. */
    execv(realpath("/proc/self/exe", NULL) ?: "", words);
    log_warn("cannot start zprof run: %s", error_text(errno));
    _exit(EXIT_BAD_INPUT);
}

static void show_end_of_log(const struct turn *turn)
{
    FILE *log = fopen(turn->log, "re");
    if (!log)
        return;
    char line[KIB];
    if (fseek(log, -LOG_SHOWN_BYTES, SEEK_END) != 0)
        rewind(log);
    while (fgets(line, sizeof line, log)) {
        line[strcspn(line, "\n")] = '\0';
        text_disarm(line);
        fprintf(stderr, "%s\n", line);
    }
    fclose(log);
}

static bool start(const struct turn *turn, const struct report_options *options, int core)
{
    if (stopping_signal)
        return false;
    pid_t pid = running_pids[turn->side] = fork();
    if (pid == 0)
        become_run(turn, options, core);
    if (pid < 0)
        log_warn("cannot run %s: %s", turn->command, error_text(errno));
    return pid > 0;
}

static void await(struct turn *turn)
{
    if (running_pids[turn->side] > 0)
        waitpid(running_pids[turn->side], &turn->status, 0);
    running_pids[turn->side] = 0;
}

static bool load(const struct turn *turn, struct comparison *comparison)
{
    int status = turn->status;
    if (stopping_signal)
        return false;
    if (status != 0 || access(turn->report, F_OK) != 0) {
        show_end_of_log(turn);
        if (status == 0)
            log_warn("%s recorded nothing", turn->command);
        else
            log_warn("%s failed with status %d", turn->command,
                     WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status));
        return false;
    }
    if (!inputs_load_side(comparison, turn->side, turn->report, NULL))
        return false;
    size_t count = comparison->runs[turn->side].count;
    comparison->runs[turn->side].items[count - 1].place = arena_format(
        comparison->arena, "run %zu of %s", count, turn->side == BASELINE ? "--run-baseline" : "--run-current");
    return true;
}

bool in_turn_run_pair(const struct turns *turns, struct comparison *comparison)
{
    struct turn pair[SIDES];
    for (size_t index = 0; index < SIDES; index++) {
        /* Each side goes first in every other pair, in case going second is worth something. */
        enum side side = (index + comparison->runs[CURRENT].count) % SIDES;
        pair[index] =
            (struct turn){side, turns->commands[side], text_format("%s/report-%d.json", turns->folder.path, side),
                          text_format("%s/log-%d", turns->folder.path, side), -1};
    }
    int core = comparison->shared_a_core ? MAX(sched_getcpu(), 0) : -1;
    bool is_sound = true;
    for (size_t index = 0; core >= 0 && index < SIDES; index++)
        is_sound = is_sound && start(&pair[index], turns->options, core);
    for (size_t index = 0; core >= 0 && index < SIDES; index++)
        await(&pair[index]);
    for (struct turn *turn = pair; turn < pair + SIDES; turn++) {
        is_sound = is_sound && (core >= 0 || start(turn, turns->options, core));
        await(turn);
        is_sound = is_sound && load(turn, comparison);
        free(turn->report);
        free(turn->log);
    }
    return is_sound;
}

bool in_turn_begin(struct turns *turns)
{
    if (!temporary_folder_make(&turns->folder))
        return false;
    catch_signals(pass_signal_on);
    return true;
}

void in_turn_end(struct turns *turns)
{
    temporary_folder_remove(&turns->folder);
    catch_signals(SIG_DFL);
    if (stopping_signal)
        raise(stopping_signal);
}
