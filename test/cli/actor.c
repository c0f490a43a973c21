/* A program for the command's tests. It acts out its arguments in order: `actor frames=3 open=stuck crash`. */
#include "zprof.h"

#include <nvtx3/nvToolsExt.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

static void run_frames(long count, long solve_microseconds)
{
    for (long frame = 0; frame < count; frame++) {
        zprof_root_begin("step");
        zprof_zone_begin("solve");
        usleep(solve_microseconds);
        zprof_zone_end();
        nvtxRangePushA("collide");
        nvtxRangePop();
        zprof_zone_end();
    }
}

static void run_zones(long count)
{
    for (long zone = 0; zone < count; zone++) {
        ZPROF_ZONE("request");
    }
}

static void *end_range_and_leave_a_zone_open(void *range)
{
    zprof_thread_name("worker");
    zprof_zone_begin_color("task", 0xff336699);
    zprof_zone_end();
    zprof_range_end(*(uint64_t *)range);
    zprof_zone_begin("abandoned");
    return NULL;
}

static void cross_zones(void)
{
    nvtxDomainHandle_t domain = nvtxDomainCreateA("physics");
    nvtxDomainNameCategoryA(domain, 3, "contacts");
    nvtxEventAttributes_t attributes = {.version = NVTX_VERSION, .size = NVTX_EVENT_ATTRIB_STRUCT_SIZE, .category = 3};
    attributes.messageType = NVTX_MESSAGE_TYPE_ASCII;
    attributes.message.ascii = "crossed";
    attributes.payloadType = NVTX_PAYLOAD_TYPE_INT64;
    attributes.payload.llValue = -7;
    nvtxDomainRangePushEx(domain, &attributes);
    nvtxRangePushA("crossing");
    nvtxDomainRangePop(domain);
    nvtxRangePop();
}

static void use_every_kind_of_event(void)
{
    zprof_set_metadata("model_path", "a \"quoted\" \xc3\xa9");
    zprof_root_begin("step");
    uint64_t range = zprof_range_begin("loading");
    pthread_t worker;
    pthread_create(&worker, NULL, end_range_and_leave_a_zone_open, &range);
    pthread_join(worker, NULL);
    cross_zones();
    zprof_mark("tick");
    zprof_counter("bodies", 2.5);
    zprof_counter("bodies", __builtin_inf());
    zprof_zone_end();
    zprof_zone_begin("cut");
    zprof_stop();
    zprof_zone_end();
    zprof_start();
    zprof_range_begin("never ends");
}

static void leave_on_signal(int number)
{
    _exit(number);
}

/* Says so, and waits until stdin closes. */
static void stand_by(void)
{
    printf("ready %d\n", getpid());
    fflush(stdout);
    while (getchar() != EOF)
        continue;
}

/* The parent goes on once the child has recorded. The child then waits for stdin to close, and records more. */
static void start_daemon(void)
{
    int ends[2];
    if (pipe(ends) != 0)
        abort();
    if (fork() == 0) {
        setsid();
        zprof_zone_begin("serving");
        close(ends[1]);
        stand_by();
        run_zones(500000);
        puts("daemon done");
        exit(0);
    }
    close(ends[1]);
    (void)!read(ends[0], ends, 1);
}

static void print_report(void)
{
    char *report = zprof_report_json();
    puts(report);
    zprof_free(report);
}

static bool is(const char *word, const char *action)
{
    return strncmp(word, action, strlen(action)) == 0;
}

static void act(char **words)
{
    const char *word = *words, *value = strchr(word, '=') ? strchr(word, '=') + 1 : "";
    long number = strtol(value, NULL, 10);
    const char *rank = getenv("OMPI_COMM_WORLD_RANK");
    if (is(word, "frames="))
        run_frames(number, 0);
    else if (is(word, "slow-rank="))
        run_frames(3, rank && strcmp(rank, value) == 0 ? 100000 : 0);
    else if (is(word, "zones="))
        run_zones(number);
    else if (is(word, "open="))
        zprof_zone_begin(value);
    else if (is(word, "everything"))
        use_every_kind_of_event();
    else if (is(word, "start"))
        zprof_start();
    else if (is(word, "reset"))
        zprof_reset_statistics();
    else if (is(word, "instance"))
        zprof_instance_destroy(zprof_instance_create());
    else if (is(word, "flush"))
        printf("flush %d %s\n", zprof_flush(), zprof_get_config("output"));
    else if (is(word, "report"))
        print_report();
    else if (is(word, "catch="))
        signal((int)number, leave_on_signal);
    else if (is(word, "wait"))
        stand_by();
    else if (is(word, "daemon"))
        start_daemon();
    else if (is(word, "exec"))
        execv("/proc/self/exe", words);
    else if (is(word, "descriptors="))
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){number, 64});
    else if (is(word, "sleep="))
        usleep(1000 * number);
    else if (is(word, "shell="))
        (void)!system(value); // NOLINT(cert-env33-c)
    else if (is(word, "crash"))
        raise(SIGSEGV);
    else if (is(word, "exit="))
        exit((int)number);
    else
        abort();
}

int main(int count, char **arguments)
{
    for (int index = 1; index < count; index++)
        act(arguments + index);
    return 0;
}
