/* Forks while another thread holds the loader's lock, or may: `held` by walking the libraries itself, `asked` by
 * reading a variable that makes ZPROF_AUTO walk them. A child that inherits the lock and needs it never ends. */
#include <link.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static bool is_held, has_begun;

static int stay_or_leave(struct dl_phdr_info *info, size_t size, void *stays)
{
    (void)info, (void)size;
    __atomic_store_n(&has_begun, true, __ATOMIC_RELEASE);
    if (stays)
        pause();
    return 1;
}

static void *use_loader(void *unused)
{
    dl_iterate_phdr(stay_or_leave, is_held ? &is_held : NULL);
    while (!getenv("NO_SUCH_MPI_VARIABLE"))
        ;
    return unused;
}

int main(int count, char **arguments)
{
    is_held = count > 1 && strcmp(arguments[1], "held") == 0;
    pthread_t thread;
    pthread_create(&thread, NULL, use_loader, NULL);
    while (!__atomic_load_n(&has_begun, __ATOMIC_ACQUIRE))
        usleep(100);
    usleep(10000);
    int status = 0;
    for (int round = 0; round < 50 && !status; round++) {
        if (fork() == 0) {
            alarm(20);
            _exit(is_held ? getenv("NO_SUCH_PYTHON_VARIABLE") != NULL : !dl_iterate_phdr(stay_or_leave, NULL));
        }
        wait(&status);
    }
    _exit(status != 0);
}
