/* Hosts that make it hard to hand work to another process. */
#include "test/hosts/scenario.h"

#include <dlfcn.h>
#include <errno.h>
#include <grp.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <spawn.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <ucontext.h>

/* So far past it that the writer has had to wait for a job that retires. */
#define PAST_THE_SMALLEST_CAP 1600000
#define NOBODY 65534

static volatile sig_atomic_t signals;

static void count_signal(int number)
{
    (void)number;
    signals++;
}

static void use_every_job(void)
{
    zones("work", PAST_THE_SMALLEST_CAP);
    CHECK(zprof_flush() == 0);
    char *json = zprof_report_json(), *table = zprof_report_table();
    CHECK(json && strstr(json, "\"calls\":1600000") && table && strstr(table, "1,600,000"));
    zprof_free(json);
    zprof_free(table);
}

static void *wait_for_any_child(void *unused)
{
    for (;; sleep_ms(1))
        CHECK(waitpid(-1, NULL, WNOHANG) == -1 && errno == ECHILD);
    return unused;
}

/* "subreaper", or anything else */
static void sees_no_child(void)
{
    CHECK(strcmp(arguments[0], "subreaper") != 0 || prctl(PR_SET_CHILD_SUBREAPER, 1) == 0);
    signal(SIGCHLD, count_signal);
    start_thread(wait_for_any_child, NULL);
    use_every_job();
    CHECK(signals == 0);
}

static void ignores_children(void)
{
    signal(SIGCHLD, SIG_IGN);
    use_every_job();
}

/* "clone" kills the process for any clone, a thread's too, "exec" kills it for exec, and "refuse" fails exec. */
static void add_filter(const char *kind)
{
    unsigned on_clone = strcmp(kind, "clone") == 0 ? SECCOMP_RET_KILL_PROCESS : SECCOMP_RET_ALLOW;
    unsigned on_exec = strcmp(kind, "exec") == 0     ? SECCOMP_RET_KILL_PROCESS
                       : strcmp(kind, "refuse") == 0 ? SECCOMP_RET_ERRNO | EPERM
                                                     : SECCOMP_RET_ALLOW;
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_execve, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, on_exec),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_clone3, 1, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_clone, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, on_clone),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog program = {sizeof rules / sizeof rules[0], rules};
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 && prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0);
}

/* FILTER, ZONES before it */
static void sandboxes_itself(void)
{
    zones("before", number_argument(1));
    add_filter(arguments[0]);
    use_every_job();
}

/* FILTER PROGRAM... */
static void launches_in_sandbox(void)
{
    add_filter(arguments[0]);
    execvp(arguments[1], arguments + 1);
    CHECK(!"exec");
}

/* FILE */
static void removes_file(void)
{
    CHECK(unlink(arguments[0]) == 0);
    use_every_job();
}

static void exit_now(int number)
{
    _exit(number == SIGUSR1 ? 0 : FAILED_CHECK);
}

/* FILE */
static void removes_file_and_exits_in_handler(void)
{
    CHECK(unlink(arguments[0]) == 0);
    zones("work", 10);
    signal(SIGUSR1, exit_now);
    raise(SIGUSR1);
}

static void starts_a_pid_namespace(void)
{
    CHECK(unshare(CLONE_NEWPID) == 0);
    zones("work", 10);
    CHECK(zprof_flush() == 0);
    pid_t child = fork();
    if (child == 0)
        _exit(getpid());
    int status;
    CHECK(waitpid(child, &status, 0) == child && status == W_EXITCODE(1, 0));
}

static void leaves_by_system_call(void)
{
    zones("work", 100);
    syscall(SYS_exit_group, 3);
}

/* As a Go program does, by which this one is taken for one if it exports the symbol. */
const char _cgo_topofstack; // NOLINT(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

static void leaves_unseen(void)
{
    zones("work", 100);
    long (*libcs_own)(long, ...) = dlsym(dlopen("libc.so.6", RTLD_LAZY), "syscall");
    libcs_own(SYS_exit_group, 3);
}

/* PROGRAM... Reaps no orphan while the program runs, and then prints how many it has. */
static void counts_orphans(void)
{
    CHECK(getpid() == 1 || prctl(PR_SET_CHILD_SUBREAPER, 1) == 0);
    pid_t child;
    int status, orphans = 0;
    CHECK(posix_spawnp(&child, arguments[0], NULL, NULL, arguments, environ) == 0);
    CHECK(waitpid(child, &status, 0) == child && status == 0);
    while (waitpid(-1, NULL, __WALL) > 0)
        orphans++;
    printf("%d orphans\n", orphans);
}

static void fail_on_signal(int number)
{
    CHECK(number != SIGCHLD);
}

static void fears_sigchld(void)
{
    signal(SIGCHLD, fail_on_signal);
    start_thread(wait_for_any_child, NULL);
    zones("work", 10);
}

static void waits_for_input(void)
{
    int ends[2];
    CHECK(pipe(ends) == 0 && poll(&(struct pollfd){ends[0], POLLIN, 0}, 1, 400) == 0);
}

static void record_and_flush(int number)
{
    zones("handler", 20000);
    CHECK(zprof_flush() == 0);
    count_signal(number);
}

/* TICKS. With one arena, and a second thread that makes malloc take its lock. */
static void records_inside_malloc(void)
{
    sigset_t alarm;
    sigemptyset(&alarm);
    sigaddset(&alarm, SIGALRM);
    pthread_sigmask(SIG_BLOCK, &alarm, NULL);
    start_thread(wait_for_any_child, NULL);
    pthread_sigmask(SIG_UNBLOCK, &alarm, NULL);
    signal(SIGALRM, record_and_flush);
    for (int tick = 0; tick < number_argument(0); tick++) {
        zones("main", 20000);
        setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 100}, NULL);
        while (signals == tick) {
            void *volatile memory = malloc(5000);
            free(memory);
        }
    }
}

/* A blocked signal with a handler is all that shows of a running one there. */
static void on_a_fiber(void)
{
    static char stack[1 << 20];
    sigset_t blocked;
    sigemptyset(&blocked);
    sigaddset(&blocked, SIGUSR1);
    signal(SIGUSR1, count_signal);
    sigprocmask(SIG_BLOCK, &blocked, NULL);
    ucontext_t scheduler, fiber;
    getcontext(&fiber);
    fiber.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
    fiber.uc_link = &scheduler;
    makecontext(&fiber, use_every_job, 0);
    swapcontext(&scheduler, &fiber);
}

static void flushes_last(void)
{
    zones("work", 10);
    CHECK(zprof_flush() == 0);
}

/* "setuid" or "seteuid" */
static void drops_privileges(void)
{
    zones("before", 10);
    CHECK(setgroups(0, NULL) == 0 && setgid(NOBODY) == 0);
    CHECK((strcmp(arguments[0], "setuid") == 0 ? setuid(NOBODY) : seteuid(NOBODY)) == 0);
    zones("after", 15000);
}

/* FOLDER */
static void changes_root(void)
{
    zones("before", 10);
    CHECK(chroot(arguments[0]) == 0 && chdir("/") == 0);
    zones("after", 15000);
}

/* ZONES before it sets RANK */
static void sets_rank_in_worker(void)
{
    pid_t child = fork();
    if (child == 0) {
        zones("before", number_argument(0));
        setenv("RANK", "5", 1);
        zones("work", 1);
        exit(0);
    }
    waitpid(child, NULL, 0);
}

/* PROGRAM */
static void spawns(void)
{
    pid_t child;
    int status;
    CHECK(posix_spawnp(&child, arguments[0], NULL, NULL, arguments, environ) == 0);
    CHECK(waitpid(child, &status, 0) == child && status == 0);
}

SCENARIOS(SCENARIO(use_every_job), SCENARIO(sees_no_child), SCENARIO(ignores_children), SCENARIO(sandboxes_itself),
          SCENARIO(launches_in_sandbox), SCENARIO(removes_file), SCENARIO(removes_file_and_exits_in_handler),
          SCENARIO(starts_a_pid_namespace), SCENARIO(leaves_by_system_call), SCENARIO(records_inside_malloc),
          SCENARIO(on_a_fiber), SCENARIO(flushes_last), SCENARIO(drops_privileges), SCENARIO(sets_rank_in_worker),
          SCENARIO(waits_for_input), SCENARIO(spawns), SCENARIO(leaves_unseen), SCENARIO(counts_orphans),
          SCENARIO(fears_sigchld), SCENARIO(changes_root))
