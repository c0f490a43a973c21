/* Fails zprof's own calls at random, and nobody else's. Preload it before the library, or else into the command
 * with COMMAND_FAULTS="ONE_IN SEED": then the calls of the command's libraries fail too. */
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

/* The host sets these. No call fails while the first is 0. */
unsigned faults_one_in;
uint64_t faults_seed;

static uintptr_t library_start, library_size;

// clang-format off
#define WRAPPED(X) X(mmap) X(open) X(openat) X(mkdir) X(rename) X(linkat) X(posix_fallocate) X(pwritev) X(write) \
    X(pthread_create) X(__clone) X(vasprintf) X(fork) X(socketpair) X(pipe2) X(signalfd) X(opendir) X(fopen)
// clang-format on
#define DECLARE(function) static __typeof__(&(function)) next_##function;
#define FIND(function) next_##function = dlsym(RTLD_NEXT, #function);
#define NEXT(function) (next_##function ? next_##function : (__typeof__(next_##function))dlsym(RTLD_NEXT, #function))

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
int __clone(int (*start)(void *), void *stack, int flags, void *argument, pid_t *parent, void *locals, pid_t *child);
void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *memory, size_t size);
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

WRAPPED(DECLARE)

static int find_library(struct dl_phdr_info *object, size_t size, void *unused)
{
    (void)size, (void)unused;
    for (int index = 0; strstr(object->dlpi_name, "libzprof") && index < object->dlpi_phnum; index++) {
        if (object->dlpi_phdr[index].p_type == PT_LOAD && object->dlpi_phdr[index].p_flags & PF_X) {
            library_start = object->dlpi_addr + object->dlpi_phdr[index].p_vaddr;
            library_size = object->dlpi_phdr[index].p_memsz;
        }
    }
    return 0;
}

__attribute__((constructor)) static void start(void)
{
    WRAPPED(FIND)
    dl_iterate_phdr(find_library, NULL);
    char *next = getenv("COMMAND_FAULTS");
    if (!next)
        return;
    unsetenv("LD_PRELOAD"); /* the program is spared */
    library_size = UINTPTR_MAX;
    unsigned one_in = strtoul(next, &next, 10);
    faults_seed = strtoull(next, NULL, 10) << 32;
    faults_one_in = one_in;
}

static bool fails(const void *caller, unsigned rarity, int error)
{
    unsigned one_in = __atomic_load_n(&faults_one_in, __ATOMIC_RELAXED);
    if (!one_in || (uintptr_t)caller - library_start >= library_size)
        return false;
    uint64_t draw = __atomic_add_fetch(&faults_seed, 0x9e3779b97f4a7c15, __ATOMIC_RELAXED);
    draw = (draw ^ draw >> 31) * 0xd6e8feb86659fd93;
    if ((draw >> 32) % ((uint64_t)one_in * rarity))
        return false;
    errno = error;
    return true;
}

#define FAILS(error) fails(__builtin_return_address(0), 1, error)
/* A job allocates so often that it would never get far. */
#define LACKS_MEMORY() fails(__builtin_return_address(0), 100, ENOMEM)

void *malloc(size_t size)
{
    return LACKS_MEMORY() ? NULL : __libc_malloc(size);
}

void *calloc(size_t count, size_t size)
{
    return LACKS_MEMORY() ? NULL : __libc_calloc(count, size);
}

void *realloc(void *memory, size_t size)
{
    return LACKS_MEMORY() ? NULL : __libc_realloc(memory, size);
}

void *reallocarray(void *memory, size_t count, size_t size)
{
    return LACKS_MEMORY() ? NULL : __libc_realloc(memory, count * size);
}

int vasprintf(char **text, const char *format, va_list arguments)
{
    return LACKS_MEMORY() ? -1 : NEXT(vasprintf)(text, format, arguments);
}

void *mmap(void *address, size_t size, int protection, int flags, int fd, off_t offset)
{
    return FAILS(ENOMEM) ? MAP_FAILED : NEXT(mmap)(address, size, protection, flags, fd, offset);
}

static mode_t mode_of(int flags, va_list rest)
{
    return flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(rest, mode_t) : 0;
}

int open(const char *path, int flags, ...)
{
    va_list rest;
    va_start(rest, flags);
    mode_t mode = mode_of(flags, rest);
    va_end(rest);
    return FAILS(EMFILE) ? -1 : NEXT(open)(path, flags, mode);
}

int openat(int directory, const char *path, int flags, ...)
{
    va_list rest;
    va_start(rest, flags);
    mode_t mode = mode_of(flags, rest);
    va_end(rest);
    return FAILS(ENFILE) ? -1 : NEXT(openat)(directory, path, flags, mode);
}

DIR *opendir(const char *path)
{
    return FAILS(EMFILE) ? NULL : NEXT(opendir)(path);
}

FILE *fopen(const char *path, const char *mode)
{
    return FAILS(EMFILE) ? NULL : NEXT(fopen)(path, mode);
}

int socketpair(int domain, int type, int protocol, int ends[2])
{
    return FAILS(EMFILE) ? -1 : NEXT(socketpair)(domain, type, protocol, ends);
}

int pipe2(int ends[2], int flags)
{
    return FAILS(EMFILE) ? -1 : NEXT(pipe2)(ends, flags);
}

int signalfd(int fd, const sigset_t *signals, int flags)
{
    return FAILS(EMFILE) ? -1 : NEXT(signalfd)(fd, signals, flags);
}

pid_t fork(void)
{
    return FAILS(EAGAIN) ? -1 : NEXT(fork)();
}

int mkdir(const char *path, mode_t mode)
{
    return FAILS(ENOSPC) ? -1 : NEXT(mkdir)(path, mode);
}

int rename(const char *from, const char *to)
{
    return FAILS(ENOSPC) ? -1 : NEXT(rename)(from, to);
}

int linkat(int from_directory, const char *from, int to_directory, const char *to, int flags)
{
    return FAILS(ENOSPC) ? -1 : NEXT(linkat)(from_directory, from, to_directory, to, flags);
}

int posix_fallocate(int fd, off_t offset, off_t size)
{
    return FAILS(EDQUOT) ? EDQUOT : NEXT(posix_fallocate)(fd, offset, size);
}

/* A disk that fills takes a part. */
ssize_t pwritev(int fd, const struct iovec *pieces, int count, off_t offset)
{
    if (FAILS(ENOSPC))
        return count % 2 ? -1 : pwrite(fd, pieces->iov_base, pieces->iov_len / 2, offset);
    return NEXT(pwritev)(fd, pieces, count, offset);
}

ssize_t write(int fd, const void *bytes, size_t size)
{
    return fd != STDERR_FILENO && FAILS(EIO) ? -1 : NEXT(write)(fd, bytes, size);
}

int pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*work)(void *), void *argument)
{
    return FAILS(EAGAIN) ? EAGAIN : NEXT(pthread_create)(thread, attributes, work, argument);
}

// NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
int __clone(int (*start)(void *), void *stack, int flags, void *argument, pid_t *parent, void *locals, pid_t *child)
{
    return FAILS(EAGAIN) ? -1 : NEXT(__clone)(start, stack, flags, argument, parent, locals, child);
}
