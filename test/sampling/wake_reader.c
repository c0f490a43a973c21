/* wake_reader PID: for each line of input, which names a thread, waits until that blocks on a futex and says "blocked".
 * After the next line it says which thread the wake log names for that wait. */
#include "core/clock.h"
#include "core/sample/procfs.h"
#include "core/sample/wake_log.h"
#include "test/hosts/scenario.h"

#include <sys/syscall.h>

#define STEADY_LOOKS 20 /* which a wait for Python's own lock does not last */

int main(int count, char **words)
{
    CHECK(count == 2);
    pid_t pid = (pid_t)strtol(words[1], NULL, 10);
    struct wake_log log = {0};
    setlinebuf(stdout);
    for (char line[32]; fgets(line, sizeof line, stdin);) {
        struct task task = {.pid = pid, .tid = (pid_t)strtol(line, NULL, 10)};
        uint64_t address = 0;
        for (int looks = 0; looks < STEADY_LOOKS; sleep_ms(1)) {
            struct task_call call = {0};
            enum task_activity activity = task_read_call(&task, &call);
            CHECK(activity != TASK_IS_HIDDEN);
            looks =
                activity == TASK_IS_IN_CALL && call.number == SYS_futex && call.arguments[0] == address ? looks + 1 : 0;
            address = call.arguments[0];
            wake_log_drain(&log, pid, clock_ns(CLOCK_MONOTONIC));
        }
        task_close(&task);
        int64_t from_ns = clock_ns(CLOCK_MONOTONIC), ns = 0, unused;
        puts("blocked");
        CHECK(fgets(line, sizeof line, stdin));
        int64_t until_ns = clock_ns(CLOCK_MONOTONIC);
        wake_log_drain(&log, pid, until_ns);
        pid_t waker = wake_log_find(&log, address, from_ns, until_ns, &ns);
        CHECK(!waker || (ns >= from_ns && ns <= until_ns && wake_log_find(&log, address, ns, ns, &unused) == waker));
        CHECK(!wake_log_find(&log, address, until_ns, INT64_MAX, &unused) &&
              !wake_log_find(&log, 8, 0, until_ns, &unused));
        printf("%d\n", waker);
    }
    wake_log_close(&log);
    return 0;
}
