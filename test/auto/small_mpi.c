/* A stand-in with MPICH's handles for a world of four, which moves no data. test/real has the real libraries. */
#include <stdlib.h>

// NOLINTBEGIN(misc-unused-parameters)
#pragma GCC diagnostic ignored "-Wunused-parameter"
#define FUNCTION(name, ...)                                                  \
    int MPI_##name(__VA_ARGS__) __attribute__((weak, alias("PMPI_" #name))); \
    int PMPI_##name(__VA_ARGS__)
#define ANSWERS(name, value, ...) \
    FUNCTION(name, __VA_ARGS__)   \
    {                             \
        *answer = value;          \
        return 0;                 \
    }
#define UNUSED(name)     \
    FUNCTION(name, void) \
    {                    \
        abort();         \
    }

int MPIR_Dup_fn;

ANSWERS(Init, !getenv("MPICH_DEBUG"), int *answer)
ANSWERS(Initialized, 1, int *answer)
ANSWERS(Comm_size, 4, int communicator, int *answer)
ANSWERS(Comm_test_inter, 0, int communicator, int *answer)
ANSWERS(Comm_create_keyval, 7, void *copy, void *forget, int *answer, void *state)
ANSWERS(Comm_get_attr, 0, int communicator, int key, void *value, int *answer)
UNUSED(Comm_group)
UNUSED(Group_free)
UNUSED(Group_translate_ranks)

FUNCTION(Type_size_x, int type, long long *size)
{
    if (type >> 30 == 0)
        abort();
    *size = type >> 8 & 0xff;
    return 0;
}

FUNCTION(Comm_set_attr, int communicator, int key, void *value)
{
    return 0;
}

FUNCTION(Send, void *buffer, int count, int type, int peer, int tag, int communicator)
{
    return tag;
}

FUNCTION(Send_c, void *buffer, long count, int type, int peer, int tag, int communicator)
{
    return tag;
}

FUNCTION(Sendrecv, void *from, int count, int type, int peer, int tag, void *into, int room, int its_type, int source,
         int its_tag, int communicator, int *status)
{
    *status = its_tag;
    return MPI_Send(from, count, type, peer, tag, communicator);
}

FUNCTION(Alltoall, void *from, int count, int type, void *into, int room, int its_type, int communicator)
{
    return 0;
}
// NOLINTEND(misc-unused-parameters)
