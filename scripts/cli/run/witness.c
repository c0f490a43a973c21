#include "scripts/cli/run/witness.h"

#include "core/clock.h"
#include "core/files.h"
#include "scripts/cli/run/inherited_pipes.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

/* Service managers and schedulers signal a job's processes one by one. */
#define GRACE_NS (20 * NS_PER_MS)
/* Launchers signal a process and then its group, and to the program those would have been one. */
#define SAME_SIGNAL_NS (100 * NS_PER_MS)
#define PATIENCE_MS 1000
/* The last signal is taken after the others, so its echo says that all of those have been told. */
#define QUESTION SIGRTMAX

struct sighting {
    int number;
    pid_t sender;
};

static pid_t witness;
static int sightings = -1;
static struct {
    pid_t sender;
    int64_t heard_ns;
    unsigned unmatched;
} latest[NSIG];

/* Or `pkill zprof` would reach it too, and the program not at all. */
static void take_another_name(void)
{
    char line[64 * KIB];
    memset(program_invocation_name, 0, file_read_text("/proc/self/cmdline", line, sizeof line));
    prctl(PR_SET_NAME, "signal-witness");
}

__attribute__((noreturn)) static void tell_of(const sigset_t *signals, int fd)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    take_another_name();
    inherited_pipes_leave();
    if (fd != STDERR_FILENO)
        close(STDERR_FILENO);
    for (siginfo_t info;;) {
        if (sigwaitinfo(signals, &info) > 0 &&
            file_write(fd, &(struct sighting){info.si_signo, info.si_pid}, sizeof(struct sighting)) != 0)
            _exit(0);
    }
}

void witness_start(const sigset_t *blocked)
{
    int ends[2];
    if (witness > 0 || pipe2(ends, O_CLOEXEC) != 0)
        return;
    /* With no exit signal it is hidden from waitpid(-1), so its pid stays its own until witness_stop(). */
    witness = (pid_t)syscall(SYS_clone, 0, NULL, NULL, NULL, NULL);
    if (witness == 0) {
        close(ends[0]);
        tell_of(blocked, ends[1]);
    }
    close(ends[1]);
    sightings = ends[0];
}

static bool hear(struct sighting *sighting)
{
    return TEMP_FAILURE_RETRY(poll(&(struct pollfd){sightings, POLLIN, 0}, 1, PATIENCE_MS)) > 0 &&
           read(sightings, sighting, sizeof *sighting) == sizeof *sighting;
}

static void catch_up(void)
{
    clock_sleep(GRACE_NS);
    kill(witness, QUESTION);
    for (struct sighting sighting; hear(&sighting) && sighting.sender != getpid();) {
        latest[sighting.number].sender = sighting.sender;
        latest[sighting.number].heard_ns = clock_ns(CLOCK_MONOTONIC);
        latest[sighting.number].unmatched++;
    }
}

bool witness_saw(const siginfo_t *signal)
{
    int number = signal->si_signo;
    if (witness <= 0) /* the terminal's keys, at least, go to the group */
        return signal->si_code == SI_KERNEL && number != SIGHUP && number != SIGALRM;
    if (number >= SIGRTMIN) { /* these never merge, so they are counted */
        if (!latest[number].unmatched)
            catch_up();
        bool is_matched = latest[number].unmatched;
        latest[number].unmatched -= is_matched;
        return is_matched;
    }
    int64_t taken_ns = clock_ns(CLOCK_MONOTONIC);
    catch_up();
    return latest[number].sender == signal->si_pid && latest[number].heard_ns > taken_ns - SAME_SIGNAL_NS;
}

void witness_stop(void)
{
    if (witness > 0) {
        kill(witness, SIGKILL);
        TEMP_FAILURE_RETRY(waitpid(witness, NULL, __WCLONE));
    }
    if (sightings >= 0)
        close(sightings);
    witness = 0;
    sightings = -1;
}
