#include "core/write/storage.h"

#include "core/files.h"
#include "core/host_guard.h"
#include "core/log.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <unistd.h>

#define HELD_DESCRIPTOR 200 /* or above, out of the way of the numbers that the host expects next */

static struct state unstored_state;
static struct state *storage_state = &unstored_state;
static struct state *draft_state; /* while the recording is being built */

static char directory_path[PATH_MAX];
static struct stat directory_status;
static int held_directory = -1;
static struct clock_sample forked_at;

static unsigned sample_count;
static uint64_t next_sample_tick = UINT64_MAX; /* UINT64_MAX while none may be taken */
static double ns_per_tick = 1;

static struct state *current_state(void)
{
    return __atomic_load_n(&storage_state, __ATOMIC_ACQUIRE);
}

/* Sequentially consistent with adopt_draft(): either that takes the count along to the new state, or this does. */
void loss_count(enum loss loss, int64_t count)
{
    for (struct state *state = current_state(), *now; count; state = now) {
        __atomic_fetch_add(&state->losses[loss], count, __ATOMIC_SEQ_CST);
        now = __atomic_load_n(&storage_state, __ATOMIC_SEQ_CST);
        count = now == state ? 0 : (int64_t)__atomic_exchange_n(&state->losses[loss], 0, __ATOMIC_SEQ_CST);
    }
}

const uint64_t *storage_losses(void)
{
    return current_state()->losses;
}

void storage_count_drained(uint64_t bytes)
{
    __atomic_fetch_add(&current_state()->drained_bytes, bytes, __ATOMIC_RELEASE);
}

static struct clock_sample process_start(void)
{
    return forked_at.tick ? forked_at : clock_origin();
}

void storage_note_window(bool opens, uint64_t tick)
{
    struct state *state = current_state();
    uint64_t closed_since = MAX(state->window_closed_tick, process_start().tick);
    if (opens && tick > closed_since)
        state->closed_ticks += tick - closed_since;
    __atomic_store_n(&state->window_closed_tick, opens ? 0 : tick, __ATOMIC_RELAXED);
}

void storage_note_end(void)
{
    uint64_t tick = clock_ticks();
    storage_sample_clock(tick);
    __atomic_store_n(&current_state()->end_tick, tick, __ATOMIC_RELAXED);
}

bool storage_has_ended(void)
{
    return __atomic_load_n(&current_state()->end_tick, __ATOMIC_RELAXED);
}

void storage_set_exported(bool is_exported)
{
    current_state()->is_exported = is_exported;
}

static void add_clock_sample(struct clock_sample now)
{
    double rate = clock_ns_per_tick(&now);
    __atomic_store(&ns_per_tick, &rate, __ATOMIC_RELAXED);
    storage_state->samples[sample_count++] = clock_sample_seal(now);

    /* Doubling at first, so that a killed run never extrapolates far; then each second; then at intervals that
     * grow with the run, so that the table lasts for years. */
    uint64_t elapsed = now.tick - clock_origin().tick;
    uint64_t interval = MAX(MIN(elapsed, (uint64_t)(NS_PER_SECOND / rate)), elapsed / 128);
    if (sample_count < CLOCK_SAMPLES_MAX)
        __atomic_store_n(&next_sample_tick, now.tick + interval, __ATOMIC_RELEASE);
}

void storage_sample_clock(uint64_t tick)
{
    uint64_t due = __atomic_load_n(&next_sample_tick, __ATOMIC_RELAXED);
    if (tick >= due &&
        __atomic_compare_exchange_n(&next_sample_tick, &due, UINT64_MAX, false, __ATOMIC_ACQUIRE, __ATOMIC_RELAXED))
        add_clock_sample(clock_take_sample());
}

double storage_ns_per_tick(void)
{
    double rate;
    __atomic_load(&ns_per_tick, &rate, __ATOMIC_RELAXED);
    return rate;
}

/* Checks the inode and its owner, so that nothing planted under the recording's name is followed. The owner's number
 * changes when the host enters a user namespace. */
static int open_if_ours(int from, const char *path)
{
    int directory = openat(from, path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (directory < 0)
        return -errno;
    struct stat status;
    if (fstat(directory, &status) == 0 && file_is_same(&status, &directory_status) &&
        (status.st_uid == __atomic_load_n(&directory_status.st_uid, __ATOMIC_RELAXED) || status.st_uid == geteuid()))
        return directory;
    close(directory);
    return -ENOENT;
}

static int open_directory(void)
{
    int directory = open_if_ours(AT_FDCWD, directory_path), held = storage_held_descriptor();
    return directory < 0 && held >= 0 ? open_if_ours(held, ".") : directory;
}

/* The host may have closed it, and used its number again. */
int storage_held_descriptor(void)
{
    int held = __atomic_load_n(&held_directory, __ATOMIC_RELAXED);
    struct stat status;
    return held >= 0 && fstat(held, &status) == 0 && file_is_same(&status, &directory_status) ? held : -1;
}

void storage_hold(int directory)
{
    if (storage_held_descriptor() < 0)
        __atomic_store_n(&held_directory, fcntl(directory, F_DUPFD_CLOEXEC, HELD_DESCRIPTOR), __ATOMIC_RELAXED);
}

void storage_change_owner(int directory, uid_t user)
{
    if (fchown(directory, user, -1) == 0)
        __atomic_store_n(&directory_status.st_uid, user, __ATOMIC_RELAXED);
}

int storage_open(const char *name, int flags)
{
    int directory = open_directory();
    if (directory < 0)
        return directory;
    int fd = openat(directory, name, flags | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (fd < 0)
        fd = -errno;
    close(directory);
    return fd;
}

static void *map_file(int fd, uint64_t offset, size_t size, int *error)
{
    *error = file_reserve(fd, offset, size);
    void *mapping = *error ? NULL : pages_map(fd, offset, size);
    if (!*error && !mapping)
        *error = -errno;
    if (*error && ftruncate(fd, (off_t)offset) != 0) /* it grows a file that was removed and is new */
        host_guard_discard_signal_of(errno);
    return mapping;
}

void *storage_map_end(const char *name, uint64_t offset, size_t size, int *error)
{
    int fd = storage_open(name, O_RDWR | O_CREAT);
    if (fd < 0) {
        *error = fd;
        return NULL;
    }
    void *mapping = map_file(fd, offset, size, error);
    /* The mapping keeps the lock after close(), and only death or exec ends it: that is how readers know. */
    if (mapping && strcmp(name, STATE_FILE) == 0)
        flock(fd, LOCK_EX | LOCK_NB);
    close(fd);
    return mapping;
}

void storage_disown(void *mapping, size_t size)
{
    (void)mmap(mapping, size, PROT_READ | PROT_WRITE, MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
}

static void describe_process(struct state_identity *identity)
{
    identity->pid = getpid();
    identity->parent_pid = getppid();
    identity->start = process_start();
    identity->uses_counter = clock_uses_counter;
    clock_read_boot_id(identity->boot_id, sizeof identity->boot_id);
    state_identity_seal(identity);
}

static bool name_scratch_directory(char scratch[PATH_MAX], const char *path)
{
    unsigned unique = checksum(&(struct clock_sample){clock_ticks(), getpid(), 0}, sizeof(struct clock_sample));
    int directory_length = (int)(strrchr(path, '/') - path);
    return snprintf(scratch, PATH_MAX, "%.*s/.zprof-%08x", directory_length, path, unique) < PATH_MAX;
}

/* Renamed first, so that a kill cannot leave half a recording under the name. */
static bool remove_recording(const char *path)
{
    char scratch[PATH_MAX];
    if (!name_scratch_directory(scratch, path) || rename(path, scratch) != 0)
        return false;
    directory_remove(scratch);
    return true;
}

static bool rename_aside(const char *path)
{
    char aside[PATH_MAX];
    int stem = (int)(strlen(path) - strlen(RECORDING_ENDING));
    for (unsigned number = 1; number < 100000; number++) {
        snprintf(aside, sizeof aside, "%.*s.old-%u" RECORDING_ENDING, stem, path, number);
        if (rename(path, aside) == 0) {
            log_warn("an earlier run left a recording; it is now %s", aside);
            return true;
        }
        if (errno != ENOTEMPTY && errno != EEXIST && errno != ENOTDIR)
            break;
    }
    return false;
}

/* The lock shows that the owner is dead, and keeps two newcomers from both moving the recording. */
bool storage_move_earlier_run_aside(const char *path, int64_t run_start_ns)
{
    int directory = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (directory < 0)
        return false;
    int fd = openat(directory, STATE_FILE, O_RDWR | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0)
        fd = openat(directory, RUN_LOCK_FILE, O_RDWR | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    bool moved = false;
    if (fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) == 0) {
        struct state_identity identity = {0};
        uint64_t is_exported = 0;
        struct stat opened, named;
        file_read_at(fd, &identity, sizeof identity, 0);
        file_read_at(fd, &is_exported, sizeof is_exported, offsetof(struct state, is_exported));
        bool of_this_run = state_identity_is_intact(&identity) && identity.start.realtime_ns >= run_start_ns;
        bool still_there = fstat(directory, &opened) == 0 && lstat(path, &named) == 0 && file_is_same(&opened, &named);
        if (still_there && is_exported == 1)
            moved = remove_recording(path);
        else if (still_there && !of_this_run)
            moved = rename_aside(path);
    }
    if (fd >= 0)
        close(fd);
    close(directory);
    return moved;
}

static void copy_window(struct state *to, const struct state *from)
{
    to->window_closed_tick = __atomic_load_n(&from->window_closed_tick, __ATOMIC_RELAXED);
    to->closed_ticks = from->closed_ticks;
}

static void drop_draft(void)
{
    if (draft_state)
        munmap(draft_state, sizeof *draft_state);
    draft_state = NULL;
    /* By name too, since the descriptors may just have run out. No link in its place is followed. */
    static const char *const files[] = {STATE_FILE, NAMES_FILE};
    struct stat named;
    bool is_ours = lstat(directory_path, &named) == 0 && file_is_same(&named, &directory_status);
    for (size_t index = 0; is_ours && index < COUNT_OF(files); index++) {
        char path[PATH_MAX + sizeof STATE_FILE];
        snprintf(path, sizeof path, "%s/%s", directory_path, files[index]);
        unlink(path);
    }
    directory_remove(directory_path);
}

static int make_draft(const char *beside)
{
    int error = name_scratch_directory(directory_path, beside) ? 0 : -ENAMETOOLONG;
    if (!error && (mkdir(directory_path, 0700) != 0 || lstat(directory_path, &directory_status) != 0))
        error = -errno;
    if (error) {
        directory_path[0] = '\0';
        return error;
    }
    draft_state = storage_map_end(STATE_FILE, 0, sizeof *draft_state, &error);
    if (!draft_state)
        return error;
    describe_process(&draft_state->identity);
    /* Two, so that a recording has a rate from the moment that it has a name. */
    draft_state->samples[0] = clock_sample_seal(draft_state->identity.start);
    draft_state->samples[1] = clock_sample_seal(clock_take_sample());
    return 0;
}

int storage_take_name(const char *path, int64_t run_start_ns)
{
    if (rename(directory_path, path) != 0) {
        /* The error does not always tell: in a sticky folder, another user's recording gives EPERM. */
        int error = errno;
        struct stat taken;
        if (error != ENOTEMPTY && error != EEXIST && lstat(path, &taken) != 0)
            return -error;
        if (!storage_move_earlier_run_aside(path, run_start_ns) || rename(directory_path, path) != 0)
            return -EEXIST;
    }
    snprintf(directory_path, sizeof directory_path, "%s", path);
    return 0;
}

/* The earlier state is the one in memory, or that of a recording which was removed. That stays mapped, since other
 * threads may be about to count in it. */
static void adopt_draft(void)
{
    struct state *earlier = storage_state;
    copy_window(draft_state, earlier);
    draft_state->drained_bytes = earlier->drained_bytes; /* a reader then knows that segments are missing */
    __atomic_store_n(&storage_state, draft_state, __ATOMIC_SEQ_CST);
    draft_state = NULL;
    for (int loss = 0; loss < LOSS_KINDS; loss++)
        loss_count(loss, (int64_t)__atomic_exchange_n(&earlier->losses[loss], 0, __ATOMIC_SEQ_CST));
    if (earlier != &unstored_state) {
        memcpy(storage_state->samples, earlier->samples, sample_count * sizeof *earlier->samples);
        return;
    }
    sample_count = 2;
    add_clock_sample(clock_take_sample());
}

int storage_create(const char *beside, int (*finish)(void))
{
    static char earlier_path[PATH_MAX];
    struct stat earlier_status = directory_status;
    snprintf(earlier_path, sizeof earlier_path, "%s", directory_path);
    int error = make_draft(beside);
    if (!error)
        error = finish();
    if (!error) {
        adopt_draft();
        return 0;
    }
    drop_draft();
    directory_status = earlier_status;
    snprintf(directory_path, sizeof directory_path, "%s", earlier_path);
    return error;
}

/* A recording that was only moved, or is out of reach, may come back. */
bool storage_is_removed(void)
{
    static const char ending[] = " (deleted)";
    static char target[PATH_MAX + sizeof ending];
    int state = storage_open(STATE_FILE, O_PATH);
    if (state >= 0)
        close(state);
    if (state != -ENOENT)
        return false;
    char mapping[64];
    uintptr_t start = (uintptr_t)storage_state;
    snprintf(mapping, sizeof mapping, "/proc/self/map_files/%" PRIxPTR "-%" PRIxPTR, start,
             start + roundup(sizeof *storage_state, (size_t)getpagesize()));
    ssize_t length = readlink(mapping, target, sizeof target - 1);
    if (length < 0) /* gVisor's /proc does not tell, and there a removal is the likelier cause */
        return access("/proc/self/map_files", F_OK) != 0 && access("/proc/self/maps", F_OK) == 0;
    target[length] = '\0';
    return text_ends_with(target, ending);
}

bool storage_has_drained(void)
{
    return __atomic_load_n(&current_state()->drained_bytes, __ATOMIC_RELAXED);
}

const char *storage_path(void)
{
    return directory_path;
}

bool storage_is_being_read(void)
{
    int directory = open_directory();
    if (directory < 0)
        return false;
    bool is_read = flock(directory, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
    flock(directory, LOCK_UN); /* a child forked meanwhile would keep the lock */
    close(directory);
    return is_read;
}

void storage_remove(void)
{
    int directory = open_directory();
    if (directory < 0)
        return;
    if (flock(directory, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK)
        remove_recording(directory_path);
    close(directory);
}

void storage_after_fork(void)
{
    int held = storage_held_descriptor();
    if (held >= 0)
        close(held);
    held_directory = -1;
    if (storage_state != &unstored_state) {
        copy_window(&unstored_state, storage_state);
        storage_disown(storage_state, sizeof *storage_state);
    }
    if (draft_state)
        storage_disown(draft_state, sizeof *draft_state);
    storage_state = &unstored_state;
    draft_state = NULL;
    directory_path[0] = '\0';
    next_sample_tick = UINT64_MAX;
    memset(unstored_state.losses, 0, sizeof unstored_state.losses);
    unstored_state.end_tick = unstored_state.closed_ticks = 0;
    forked_at = clock_take_sample();
}
