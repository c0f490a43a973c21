/* Kills the load program, or lets it exit, at random moments, and checks its recording against what it says it did:
 * driver kills|exits COUNT SEED LIBRARY LOAD_PROGRAM, in an empty directory. */
#include "core/files.h"
#include "core/read/timeline.h"
#include "test/stress/load.h"

#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define RECORDING "stress.json" RECORDING_ENDING
#define LONGEST_RUN_US 60000
#define HANG_SECONDS 100

struct checker {
    struct sink sink;
    struct dictionary *dictionary;
    uint64_t begins[LOAD_THREADS], ends[LOAD_THREADS];
    const char *fault;
};

static int load_number(const struct thread_view *thread)
{
    return strncmp(thread->name, "load ", 5) == 0 ? thread->name[5] - '0' : -1;
}

static void check_process(struct sink *sink, const struct process *process)
{
    struct checker *checker = (struct checker *)sink;
    checker->dictionary = process->dictionary;
    if (process->damage || process->losses[LOSS_DROPPED] || process->losses[LOSS_UNMATCHED_ENDS])
        checker->fault = process->damage ? process->damage : "losses were counted";
}

static void check_begin(struct sink *sink, const struct thread_view *thread, struct span *span, struct span *parent)
{
    (void)parent;
    struct checker *checker = (struct checker *)sink;
    char name[32];
    uint64_t index = thread->events - 1;
    load_name(name, index);
    if (thread->stack.count != index % 3 + 1 ||
        strcmp(name, dictionary_text(checker->dictionary, span->label.text)) != 0)
        checker->fault = "a zone is not the one that the program opened";
}

static void count_unfinished(struct sink *sink, const struct thread_view *thread, struct span *span,
                             struct span *parent)
{
    (void)parent;
    if (span->flags & SPAN_UNFINISHED && load_number(thread) >= 0)
        ((struct checker *)sink)->ends[load_number(thread)]--;
}

static void count_thread(struct sink *sink, const struct thread_view *thread)
{
    struct checker *checker = (struct checker *)sink;
    if (load_number(thread) >= 0) {
        checker->begins[load_number(thread)] += thread->events;
        checker->ends[load_number(thread)] += thread->events;
    }
}

/* One call may have been published without having returned. */
static bool agrees(uint64_t recorded, uint64_t returned)
{
    return recorded == returned || recorded == returned + 1;
}

static const char *check_recording(const struct progress *progress, bool was_killed, uint64_t *zones)
{
    struct checker checker = {.sink = {.process_begin = check_process,
                                       .span_begin = check_begin,
                                       .span_end = count_unfinished,
                                       .thread_end = count_thread,
                                       .process_end = check_process}};
    struct recording *recording = recording_exists(RECORDING) ? recording_open(RECORDING) : NULL;
    if (recording) {
        timeline_play(recording, (struct sink *const[]){&checker.sink, NULL}, NULL);
        recording_close(recording);
    }
    for (int number = 0; number < LOAD_THREADS; number++) {
        __auto_type said = &progress->threads[number];
        uint64_t begins = checker.begins[number];
        if (was_killed ? !agrees(begins, said->begins) || !agrees(checker.ends[number], said->ends)
                       : begins < said->begins_at_exit || begins > said->begins + 1)
            checker.fault = "events were lost or invented";
        *zones += begins;
    }
    return checker.fault;
}

static pid_t start_load(char **arguments, const char *way, long microseconds, bool capped)
{
    pid_t pid = fork();
    if (pid)
        return pid;
    setenv("LD_PRELOAD", arguments[4], true);
    setenv("ZPROF_OUTPUT", "stress.json", true);
    setenv("ZPROF_KEEP", "1", true);
    setenv("ZPROF_LOG", "off", true);
    setenv("ZPROF_MAX_SIZE", capped ? "1M" : "", true);
    alarm(HANG_SECONDS);
    execl(arguments[5], "load", way, text_format("%ld", microseconds), NULL);
    _exit(127);
}

static const char *run_once(char **arguments, struct progress *progress, uint64_t *zones)
{
    static const char *const ways[] = {"by_return", "by_exit_at_once", "by_quick_exit", "by_handler"};
    static const int signals[] = {SIGKILL, SIGKILL, SIGTERM, SIGHUP};
    bool kills = strcmp(arguments[1], "kills") == 0, capped = lrand48() % 3 == 0;
    long microseconds = lrand48() % LONGEST_RUN_US, choice = lrand48() % 4;
    memset(progress, 0, sizeof *progress);
    pid_t pid = start_load(arguments, ways[choice], kills ? HANG_SECONDS * 1000000L : microseconds, capped);
    if (kills) {
        usleep(capped ? 3 * microseconds : microseconds);
        kill(pid, signals[choice]);
    }
    int status;
    waitpid(pid, &status, 0);
    if (status != (kills ? signals[choice] : 0))
        return WTERMSIG(status) == SIGALRM ? "it hung" : "it ended with another status";
    if (!kills && strcmp(ways[choice], "by_handler") != 0 && recording_exists(RECORDING) && unlink("stress.json") != 0)
        return "it wrote no trace";
    return check_recording(progress, kills, zones);
}

int main(int count, char **arguments)
{
    int fd = open(PROGRESS_FILE, O_RDWR | O_CREAT, 0600);
    if (count != 6 || ftruncate(fd, sizeof(struct progress)) != 0)
        return 2;
    struct progress *progress = mmap(NULL, sizeof *progress, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    signal(SIGHUP, SIG_DFL); /* under nohup, the load would ignore it from its fork on */
    clock_init();
    srand48(strtol(arguments[3], NULL, 10));
    uint64_t zones = 0;
    for (long run = 1; run <= strtol(arguments[2], NULL, 10); run++) {
        const char *fault = run_once(arguments, progress, &zones);
        if (fault) {
            printf("run %ld of the %s: %s\n", run, arguments[1], fault);
            return 1;
        }
        directory_remove(RECORDING);
        unlink("stress.json");
    }
    printf("%s %s, %" PRIu64 " zones checked: no hang, none lost, none invented\n", arguments[2], arguments[1], zones);
    return 0;
}
