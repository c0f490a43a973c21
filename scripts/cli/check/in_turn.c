#include "scripts/cli/check/in_turn.h"

#include "core/log.h"
#include "scripts/cli/command.h"
#include "scripts/cli/side_input.h"
#include "scripts/cli/temporary_folder.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define LOG_SHOWN_BYTES 4000

struct turns {
    char *report, *log;
    const struct report_options *options;
};

static volatile sig_atomic_t running_pid, stopping_signal;

static void pass_signal_on(int number)
{
    stopping_signal = number;
    if (running_pid > 0 && number == SIGTERM) /* a terminal sends the others to the whole group */
        kill(running_pid, number);
}

static void catch_signals(void (*handler)(int))
{
    static const int numbers[] = {SIGINT, SIGTERM, SIGHUP};
    for (size_t index = 0; index < COUNT_OF(numbers); index++) {
        if (signal(numbers[index], handler) == SIG_IGN)
            signal(numbers[index], SIG_IGN);
    }
}

static _Noreturn void become_run(const struct turns *turns, char *command)
{
    catch_signals(SIG_DFL);
    prctl(PR_SET_PDEATHSIG, SIGKILL); /* nobody would read its report */
    int nothing = open("/dev/null", O_RDONLY | O_CLOEXEC);
    int log = open(turns->log, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (dup2(nothing, STDIN_FILENO) < 0 || dup2(log, STDOUT_FILENO) < 0 || dup2(log, STDERR_FILENO) < 0)
        _exit(EXIT_BAD_INPUT);
    /* The check does not use call sites, and naming them takes time. */
    char *words[12] = {"run", "--backend=report", "--backtrace=off", text_format("--report=%s", turns->report)};
    int count = 4;
    const struct report_options *options = turns->options;
    if (options->root)
        words[count++] = text_format("--root=%s", options->root);
    if (options->frame)
        words[count++] = text_format("--frame=%s", options->frame);
    if (options->warmup >= 0)
        words[count++] = text_format("--warmup=%lld", (long long)options->warmup);
    words[count++] = "/bin/sh";
    words[count++] = "-c";
    words[count++] = command;
    optind = 0;
    _exit(run_main(count, words));
}

static void show_end_of_log(const struct turns *turns)
{
    FILE *log = fopen(turns->log, "re");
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

static bool run_once(const struct turns *turns, char *command)
{
    int status;
    pid_t pid = running_pid = fork();
    if (pid == 0)
        become_run(turns, command);
    bool has_run = pid > 0 && waitpid(pid, &status, 0) == pid;
    running_pid = 0;
    if (!has_run)
        log_warn("cannot run %s: %s", command, error_text(errno));
    if (!has_run || stopping_signal)
        return false;
    if (status == 0 && access(turns->report, F_OK) == 0)
        return true;
    show_end_of_log(turns);
    if (status == 0)
        log_warn("%s recorded nothing", command);
    else
        log_warn("%s failed with status %d", command, WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status));
    return false;
}

static bool take_turn(struct comparison *comparison, const struct turns *turns, enum side side, char *command)
{
    if (!run_once(turns, command) || !inputs_load_side(comparison, side, turns->report, NULL))
        return false;
    struct run *run = &comparison->runs[side].items[comparison->runs[side].count - 1];
    run->place = arena_format(comparison->arena, "run %zu of %s", comparison->runs[side].count,
                              side == BASELINE ? "--run-baseline" : "--run-current");
    return true;
}

bool in_turn_run(struct comparison *comparison, char *const commands[SIDES], int runs,
                 const struct report_options *options)
{
    struct temporary_folder folder;
    if (!temporary_folder_make(&folder))
        return false;
    struct turns turns = {text_format("%s/report.json", folder.path), text_format("%s/log", folder.path), options};
    catch_signals(pass_signal_on);
    bool is_sound = true;
    for (int64_t turn = 0; is_sound && turn < SIDES * (int64_t)runs; turn++) {
        /* Each side goes first in every other pair, in case going second is worth something. */
        enum side side = (turn + turn / SIDES) % SIDES;
        is_sound = !stopping_signal && take_turn(comparison, &turns, side, commands[side]);
    }
    temporary_folder_remove(&folder);
    catch_signals(SIG_DFL);
    if (stopping_signal)
        raise(stopping_signal);
    free(turns.report);
    free(turns.log);
    return is_sound;
}
