#include "preload/auto/mpi_library.h"

#include "core/format.h"

#define MAX_GROUPS 1024
#define RANKS_AT_ONCE 128
#define NO_KEY (-1)
#define WORLD_ID 1

/* The constants of MPICH's ABI, which Intel's, Cray's and MVAPICH share. */
#define MPICH_WORLD 0x44000000
#define MPICH_HANDLE_IS_VALID(handle) ((uint32_t)(handle) >> 30 != 0)

// clang-format off
#define MPI_FUNCTIONS(X) \
    X(Initialized, int *) X(Type_size_x, long, long long *) X(Comm_size, long, int *) X(Comm_test_inter, long, int *) \
    X(Comm_create_keyval, void *, void *, int *, void *) X(Comm_get_attr, long, int, void *, int *) \
    X(Comm_set_attr, long, int, void *) X(Comm_group, long, long *) X(Group_free, long *) \
    X(Group_translate_ranks, long, int, const int *, long, int *)
// clang-format on

static struct {
#define DECLARE(name, ...) int (*name)(__VA_ARGS__); /* NOLINT(bugprone-macro-parentheses) */
    MPI_FUNCTIONS(DECLARE)
    bool is_open_mpi;
    long world, null_communicator, null_type;
} mpi;

/* The program may hold a copy of the variable, and that is then the one in use. */
static long open_mpi_handle(const char *name)
{
    struct exports holder;
    return exports_with(name, &holder) ? (long)exports_address(&holder, name) : 0;
}

bool mpi_library_use(const struct exports *library)
{
    mpi.is_open_mpi = exports_symbol(library, "ompi_mpi_comm_world");
    mpi.world = mpi.is_open_mpi ? open_mpi_handle("ompi_mpi_comm_world") : MPICH_WORLD;
    mpi.null_communicator = open_mpi_handle("ompi_mpi_comm_null");
    mpi.null_type = open_mpi_handle("ompi_mpi_datatype_null");
#define AND_FIND(name, ...) &&(mpi.name = exports_address(library, "PMPI_" #name))
    return (mpi.is_open_mpi || exports_symbol(library, "MPIR_Dup_fn")) MPI_FUNCTIONS(AND_FIND);
}

bool mpi_is_in_place(long buffer)
{
    return buffer == (mpi.is_open_mpi ? 1 : -1);
}

static bool is_valid(long handle, long null)
{
    return mpi.is_open_mpi ? handle && handle != null : MPICH_HANDLE_IS_VALID(handle);
}

uint64_t mpi_type_size(long type)
{
    long long size;
    return is_valid(type, mpi.null_type) && mpi.Type_size_x(type, &size) == 0 && size > 0 ? size : 0;
}

/* --- Groups --- */

/* A checksum of the members' ranks in the world. */
static uint32_t id_of_members(long communicator, int size)
{
    long group = 0, world = 0;
    struct {
        uint32_t id;
        int ranks[RANKS_AT_ONCE];
    } part = {0};
    mpi.Comm_group(communicator, &group);
    mpi.Comm_group(mpi.world, &world);
    for (int first = 0; first < size; first += RANKS_AT_ONCE) {
        int own[RANKS_AT_ONCE], count = MIN(size - first, RANKS_AT_ONCE);
        for (int index = 0; index < count; index++)
            own[index] = first + index;
        mpi.Group_translate_ranks(group, count, own, world, part.ranks);
        part.id = checksum(&part, sizeof part.id + count * sizeof(int));
    }
    mpi.Group_free(&group);
    mpi.Group_free(&world);
    return MAX(part.id, WORLD_ID + 1);
}

COLD static struct mpi_group *find_group(long communicator, bool is_world)
{
    static struct mpi_group groups[MAX_GROUPS];
    int is_inter, size;
    if (mpi.Comm_test_inter(communicator, &is_inter) != 0 || is_inter || mpi.Comm_size(communicator, &size) != 0)
        return NULL;
    uint32_t id = is_world ? WORLD_ID : id_of_members(communicator, size);
    for (uint32_t tries = 0; tries < MAX_GROUPS; tries++) {
        struct mpi_group *group = &groups[(id + tries) % MAX_GROUPS];
        uint32_t found = 0;
        if (__atomic_compare_exchange_n(&group->id, &found, id, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED) ||
            found == id) {
            __atomic_store_n(&group->ranks, size, __ATOMIC_RELAXED);
            return group;
        }
    }
    return NULL;
}

static int do_not_copy(long communicator, int key, void *state, void *value, void *copy, int *is_copied)
{
    (void)communicator, (void)key, (void)state, (void)value, (void)copy;
    *is_copied = false;
    return 0;
}

static int do_nothing(void)
{
    return 0;
}

/* A program that uses only MPI 4's sessions has no world to number the ranks in. */
COLD static int make_key(void)
{
    int has_world, key;
    bool is_made = mpi.Initialized(&has_world) == 0 && has_world &&
                   mpi.Comm_create_keyval(do_not_copy, do_nothing, &key, NULL) == 0;
    return is_made ? key : NO_KEY;
}

/* The group is kept as an attribute, which goes with its communicator, while a handle may come again. */
struct mpi_group *mpi_group_of(long communicator)
{
    static struct mpi_group *world;
    static int shared_key = NO_KEY;
    bool is_world = mpi.is_open_mpi ? communicator == mpi.world : (int)communicator == MPICH_WORLD;
    struct mpi_group *group = is_world ? __atomic_load_n(&world, __ATOMIC_ACQUIRE) : NULL;
    if (group || !is_valid(communicator, mpi.null_communicator))
        return group;

    int key = __atomic_load_n(&shared_key, __ATOMIC_ACQUIRE), is_set;
    if (unlikely(key == NO_KEY))
        __atomic_store_n(&shared_key, key = make_key(), __ATOMIC_RELEASE);
    if (key == NO_KEY || mpi.Comm_get_attr(communicator, key, &group, &is_set) != 0)
        return NULL;
    if (!is_set)
        mpi.Comm_set_attr(communicator, key, group = find_group(communicator, is_world));
    if (is_world)
        __atomic_store_n(&world, group, __ATOMIC_RELEASE);
    return group;
}
