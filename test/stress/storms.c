/* Runs the storm again and again, and checks for each of its processes that the events kept and those counted as lost
 * are the events emitted: storms COUNT SEED PRELOAD STORM_PROGRAM, in an empty directory. */
#include "core/files.h"
#include "core/read/timeline.h"
#include "test/stress/storm.h"

#include <fcntl.h>
#include <ftw.h>
#include <glob.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define WORK "storm"
#define OUTPUT WORK "/stdout"
#define HANG_SECONDS 100

struct tally {
    struct sink sink;
    uint64_t kept, lost, unmatched;
    const char *damage;
};

static char messages[1 << 20];
static uint64_t all_kept, all_lost;

static void count_span(struct sink *sink, const struct thread_view *thread, struct span *span, struct span *parent)
{
    (void)thread, (void)span, (void)parent;
    ((struct tally *)sink)->kept++;
}

static void count_mark(struct sink *sink, const struct thread_view *thread, int64_t ns, struct label label,
                       struct payload payload, const struct arguments *arguments)
{
    (void)thread, (void)ns, (void)label, (void)payload, (void)arguments;
    ((struct tally *)sink)->kept++;
}

static void count_rest(struct sink *sink, const struct process *process)
{
    struct tally *tally = (struct tally *)sink;
    tally->kept += process->retired;
    tally->lost = process->losses[LOSS_DROPPED];
    tally->unmatched = process->losses[LOSS_UNMATCHED_ENDS];
    tally->damage = process->damage;
}

static bool tally_recording_of(int pid, struct tally *tally)
{
    glob_t paths;
    bool is_found = false;
    glob(WORK "/*" RECORDING_ENDING, 0, NULL, &paths);
    for (size_t index = 0; index < paths.gl_pathc && !is_found; index++) {
        struct recording *recording = recording_open(paths.gl_pathv[index]);
        is_found = recording && recording->identity.pid == (uint32_t)pid;
        if (is_found)
            timeline_play(recording, (struct sink *const[]){&tally->sink, NULL}, NULL);
        if (recording)
            recording_close(recording);
    }
    globfree(&paths);
    return is_found;
}

static const char *check_account(const struct ledger *ledger, const struct account *account)
{
    struct tally tally = {.sink = {.span_begin = count_span, .mark = count_mark, .process_end = count_rest}};
    if (!tally_recording_of(account->pid, &tally)) {
        char *message = text_format("%s: %" PRIu64 "\n", loss_phrases[LOSS_DROPPED], account->emitted);
        tally.lost = strstr(messages, message) ? account->emitted : 0;
        free(message);
    }
    all_kept += tally.kept;
    all_lost += tally.lost;
    if (tally.kept + tally.lost != account->emitted)
        return text_format("process %d emitted %" PRIu64 " events, but %" PRIu64 " are kept and %" PRIu64
                           " counted as lost",
                           account->pid, account->emitted, tally.kept, tally.lost);
    /* A thread that gets no memory has no stack of zones either. */
    return tally.unmatched && !ledger->ran_short_of_memory ? "an end has no begin" : tally.damage;
}

/* Returns the wait status, once all of its processes have closed their stderr. */
static int run_storm(char **arguments, long seed)
{
    int ends[2], status;
    if (pipe2(ends, O_CLOEXEC) != 0)
        exit(2);
    pid_t pid = fork();
    if (!pid) {
        dup2(ends[1], STDERR_FILENO);
        dup2(open(OUTPUT, O_WRONLY | O_CREAT | O_CLOEXEC, 0600), STDOUT_FILENO);
        setenv("LD_PRELOAD", arguments[3], true);
        setenv("ZPROF_REPORT", WORK "/report.json", true);
        setenv("ZPROF_KEEP", "1", true);
        setenv("ZPROF_LOG", "warn", true);
        setenv("ZPROF_MAX_SIZE", seed % 3 == 0 ? "1M" : "", true);
        setenv("ZPROF_OVERFLOW", seed % 4 == 0 ? "drop" : "wait", true);
        setenv("ZPROF_OUTPUT", seed % 5 == 0 && strchr(arguments[3], ':') ? WORK "/trace.json.gz" : "", true);
        alarm(HANG_SECONDS);
        execl(arguments[4], "storm", "blows", text_format("%ld", seed), NULL);
        _exit(127);
    }
    close(ends[1]);
    size_t size = 0;
    for (ssize_t got; (got = read(ends[0], messages + size, sizeof messages - 1 - size)) > 0;)
        size += got;
    messages[size] = '\0';
    close(ends[0]);
    waitpid(pid, &status, 0);
    return status;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place)
{
    (void)status, (void)type, (void)place;
    remove(path);
    return 0;
}

int main(int count, char **arguments)
{
    int fd = open(LEDGER_FILE, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (count != 5 || ftruncate(fd, sizeof(struct ledger)) != 0)
        return 2;
    struct ledger *ledger = mmap(NULL, sizeof *ledger, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    clock_init();
    long first_seed = strtol(arguments[2], NULL, 10);
    for (long seed = first_seed; seed < first_seed + strtol(arguments[1], NULL, 10); seed++) {
        memset(ledger, 0, sizeof *ledger);
        mkdir(WORK, 0700);
        int status = run_storm(arguments, seed);
        const char *fault = !status                       ? NULL
                            : WTERMSIG(status) == SIGALRM ? "it hung"
                                                          : text_format("status %#x", status);
        char output[KIB];
        file_read_text(OUTPUT, output, sizeof output);
        if (!fault && strcmp(output, LAST_WORDS) != 0)
            fault = "its output has changed";
        for (uint32_t index = 0; !fault && index < ledger->process_count; index++)
            fault = check_account(ledger, &ledger->accounts[index]);
        if (fault) {
            printf("%sthe storm of seed %ld: %s\n", messages, seed, fault);
            return 1;
        }
        nftw(WORK, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
    }
    printf("%s storms, %" PRIu64 " events kept and %" PRIu64 " counted as lost: none unaccounted for\n", arguments[1],
           all_kept, all_lost);
    return 0;
}
