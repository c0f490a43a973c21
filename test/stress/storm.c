/* Records on several threads and in signal handlers, while it forks, flushes and lowers its own limits at random. Each
 * process counts the events that it emits: storm blows SEED. Under libfaults.so, zprof's calls fail at random too. */
#include "test/stress/storm.h"
#include "test/hosts/scenario.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#define WRITERS 2
#define ACTIONS 24

static struct ledger *ledger;
static struct account *account;
static pthread_t writers[WRITERS];
static bool is_over, limits_are_low;
static unsigned *faults_one_in; /* NULL without libfaults.so */

static void count_events(uint64_t count)
{
    __atomic_fetch_add(&account->emitted, count, __ATOMIC_RELAXED);
}

static void emit(unsigned rounds, unsigned name_number)
{
    char name[32];
    snprintf(name, sizeof name, "outer %u", name_number);
    errno = EDOM;
    for (unsigned round = 0; round < rounds; round++) {
        zprof_zone_begin(name);
        uint64_t range = zprof_range_begin("range");
        for (int inner = 0; inner < 7; inner++) {
            ZPROF_ZONE("inner");
        }
        zprof_range_end(range);
        zprof_mark("mark");
        zprof_zone_end();
    }
    CHECK(errno == EDOM);
    count_events(10 * (uint64_t)rounds);
}

static void on_signal(int signal)
{
    (void)signal;
    zones("in handler", 200);
    count_events(200);
}

static void *write_until_over(void *unused)
{
    for (unsigned round = 0; !__atomic_load_n(&is_over, __ATOMIC_RELAXED); round++) {
        emit(100, round);
        usleep(round % 64 < 16 ? 0 : 2000); /* in bursts */
    }
    return unused;
}

static void *write_once(void *unused)
{
    emit(5, 0);
    return unused;
}

static void start_passing_thread(void)
{
    pthread_t thread;
    if (pthread_create(&thread, NULL, write_once, NULL) == 0) /* the limits may forbid it */
        pthread_join(thread, NULL);
}

static void open_account(uint32_t index)
{
    account = &ledger->accounts[index];
    account->pid = getpid();
}

static void fork_child(void)
{
    if (ledger->process_count == STORM_PROCESSES)
        return;
    long rounds = lrand48() % 3000 + 1, ending = lrand48() % 3;
    pid_t child = fork();
    if (child) {
        ledger->process_count += child > 0;
        return;
    }
    uint32_t index = 1;
    while (__atomic_exchange_n(&ledger->accounts[index].is_taken, true, __ATOMIC_RELAXED))
        index++;
    open_account(index);
    emit(rounds, 1);
    start_passing_thread();
    /* A process that could make no recording counts its losses on stderr, at its exit. */
    if (ending == 0 && !limits_are_low && !faults_one_in)
        raise(SIGKILL);
    ending == 1 ? _exit(0) : exit(0);
}

static void send_signals(void)
{
    for (long count = lrand48() % 20; count; count--) {
        pthread_kill(writers[count % WRITERS], SIGUSR1);
        usleep(50);
    }
}

static void set_limit(int resource, rlim_t soft)
{
    struct rlimit limit;
    CHECK(getrlimit(resource, &limit) == 0);
    limit.rlim_cur = soft < limit.rlim_max ? soft : limit.rlim_max;
    CHECK(setrlimit(resource, &limit) == 0);
}

static rlim_t address_space(void)
{
    char text[32] = "";
    int fd = open("/proc/self/statm", O_RDONLY);
    bool is_known = fd >= 0 && read(fd, text, sizeof text - 1) > 0 && close(fd) == 0;
    return is_known ? strtoul(text, NULL, 10) * getpagesize() : RLIM_INFINITY / 2;
}

static void lower_a_limit(void)
{
    limits_are_low = true;
    long choice = lrand48() % 4;
    ledger->ran_short_of_memory |= choice == 3;
    if (choice == 0)
        set_limit(RLIMIT_FSIZE, (rlim_t)1024 << lrand48() % 12);
    else if (choice == 1)
        set_limit(RLIMIT_NOFILE, 3 + lrand48() % 4);
    else if (choice == 2)
        set_limit(RLIMIT_NPROC, 1);
    else
        set_limit(RLIMIT_AS, address_space() + ((rlim_t)64 << 10 << lrand48() % 6));
}

static void raise_limits(void)
{
    limits_are_low = false;
    set_limit(RLIMIT_FSIZE, RLIM_INFINITY);
    set_limit(RLIMIT_NOFILE, 1024);
    set_limit(RLIMIT_NPROC, RLIM_INFINITY);
    set_limit(RLIMIT_AS, RLIM_INFINITY);
}

static void flush(void)
{
    int error = zprof_flush();
    CHECK(!error || limits_are_low || faults_one_in);
    if (faults_one_in)
        zprof_free(lrand48() % 2 ? zprof_report_json() : zprof_report_table());
}

static void change_faults(void)
{
    static const unsigned rates[] = {0, 1, 2, 5, 20, 100};
    __atomic_store_n(faults_one_in, rates[lrand48() % 6], __ATOMIC_RELAXED);
}

/* Any filter of the host's own keeps the jobs inside it. */
static void add_filter(void)
{
    struct sock_filter allow = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
          prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){1, &allow}) == 0);
}

static void start_faults(void)
{
    faults_one_in = dlsym(RTLD_DEFAULT, "faults_one_in");
    if (!faults_one_in)
        return;
    *(uint64_t *)dlsym(RTLD_DEFAULT, "faults_seed") = lrand48();
    ledger->ran_short_of_memory = true;
    if (lrand48() % 2)
        add_filter();
    change_faults();
}

static int count_descriptors(void)
{
    int count = 0;
    for (int fd = 0; fd < 64; fd++)
        count += fcntl(fd, F_GETFD) >= 0;
    return count;
}

static void rest(void)
{
    usleep(lrand48() % 5000);
}

static void blows(void)
{
    static void (*const actions[])(void) = {fork_child,    fork_child,   flush, send_signals,         send_signals,
                                            lower_a_limit, raise_limits, rest,  start_passing_thread, raise_limits};
    int fd = open(LEDGER_FILE, O_RDWR);
    ledger = mmap(NULL, sizeof *ledger, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    CHECK(ledger != MAP_FAILED && close(fd) == 0);
    ledger->process_count = 1;
    open_account(0);
    srand48(number_argument(0));
    signal(SIGUSR1, on_signal);
    int descriptors = count_descriptors();
    start_faults();

    zprof_zone_begin("storm");
    count_events(1);
    for (int index = 0; index < WRITERS; index++)
        writers[index] = start_thread(write_until_over, NULL);
    for (int action = 0; action < ACTIONS; action++) {
        void (*act)(void) = actions[lrand48() % (sizeof actions / sizeof *actions)];
        (faults_one_in && (act == lower_a_limit || act == raise_limits) ? change_faults : act)();
    }
    __atomic_store_n(&is_over, true, __ATOMIC_RELAXED);
    for (int index = 0; index < WRITERS; index++)
        pthread_join(writers[index], NULL);
    zprof_zone_end();

    uint32_t children = 0;
    for (int status; wait(&status) > 0; children++)
        CHECK(status == 0 || status == SIGKILL);
    CHECK(children + 1 == ledger->process_count);                                     /* and none of zprof's */
    CHECK(!faults_one_in || (unshare(0) == 0 && count_descriptors() == descriptors)); /* which ends zprof's threads */
    printf(LAST_WORDS);
}

SCENARIOS(SCENARIO(blows))
