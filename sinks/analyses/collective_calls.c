#include "sinks/analyses/collective_calls.h"

#include "core/meanings.h"

#define NCCL_BYTES "Message size [bytes]"
#define NCCL_COMMUNICATOR "NCCL communicator ID"
#define NCCL_RANKS "No. of ranks"
#define KINETO_NAME "Collective name"
#define LARGEST_NUMBER (UINT64_C(1) << 48)

/* A name that holds another comes before it. */
static const struct {
    uint8_t meaning;
    char name[18];
} kinds[COLLECTIVE_KINDS] = {
    {MEANS_REDUCE_SCATTER, "ncclReduceScatter"},
    {MEANS_ALL_REDUCE, "ncclAllReduce"},
    {MEANS_ALL_GATHER, "ncclAllGather"},
    {MEANS_ALL_TO_ALL, "ncclAlltoAll"},
    {MEANS_BROADCAST, "ncclBroadcast"},
    {MEANS_REDUCE, "ncclReduce"},
    {MEANS_GATHER, "ncclGather"},
    {MEANS_SCATTER, "ncclScatter"},
    {MEANS_SEND, "ncclSend"},
    {MEANS_RECEIVE, "ncclRecv"},
};

const char *collective_name(enum collective kind)
{
    return kinds[kind].name;
}

static bool has_words(const struct dictionary *dictionary, const char *words)
{
    return dictionary->bytes.count && memmem(dictionary->bytes.items, dictionary->bytes.count, words, strlen(words));
}

bool collectives_may_occur(const struct dictionary *dictionary)
{
    return has_words(dictionary, NCCL_BYTES) || has_words(dictionary, NCCL_RANKS) || has_words(dictionary, KINETO_NAME);
}

/* Takes "ncclAllGather" and "_allgather_base" alike. COLLECTIVE_KINDS for a wait, a barrier or the like. */
static enum collective kind_named(const char *name)
{
    enum collective kind = 0;
    while (kind < COLLECTIVE_KINDS && !name_means(name, kinds[kind].meaning))
        kind++;
    return kind;
}

static uint64_t count_in(const struct arguments *arguments, struct dictionary *dictionary, const char *key)
{
    const struct payload *value = arguments_find(arguments, dictionary, key);
    bool is_whole = value && (value->type == PAYLOAD_UNSIGNED || value->type == PAYLOAD_SIGNED);
    return is_whole && value->as_unsigned < LARGEST_NUMBER ? value->as_unsigned : 0;
}

static const char *text_in(const struct arguments *arguments, struct dictionary *dictionary, const char *key)
{
    const struct payload *value = arguments_find(arguments, dictionary, key);
    return value && value->type == PAYLOAD_TEXT ? dictionary_text(dictionary, value->as_unsigned) : "";
}

void collective_note_communicator(const struct arguments *arguments, struct dictionary *dictionary, struct map *ranks)
{
    const size_t most_communicators = 65536;
    const struct payload *id = arguments_find(arguments, dictionary, NCCL_COMMUNICATOR);
    uint64_t count = count_in(arguments, dictionary, NCCL_RANKS) ?: count_in(arguments, dictionary, "No. of devices");
    if (id && id->as_unsigned && count && ranks->count < most_communicators)
        *(uint64_t *)map_add(ranks, id->as_unsigned, sizeof count) = count;
}

/* By PyTorch's names. 0 if it is not known. */
static uint64_t size_of_type(const char *type)
{
    static const struct {
        char start[14];
        uint8_t size;
    } types[] = {{"Float8", 1},      {"Float4", 1},       {"Float", 4},         {"Double", 8}, {"Half", 2},
                 {"BFloat16", 2},    {"Long", 8},         {"Int", 4},           {"Short", 2},  {"Char", 1},
                 {"Byte", 1},        {"Bool", 1},         {"UInt16", 2},        {"UInt32", 4}, {"UInt64", 8},
                 {"ComplexHalf", 4}, {"ComplexFloat", 8}, {"ComplexDouble", 16}};
    for (size_t index = 0; index < COUNT_OF(types); index++) {
        if (strncmp(type, types[index].start, strlen(types[index].start)) == 0)
            return types[index].size;
    }
    return 0;
}

static double bus_bytes_of(const struct collective_call *call, double ranks)
{
    double bytes = (double)call->bytes;
    switch (call->kind) {
    case COLLECTIVE_ALL_REDUCE:
        return ranks ? bytes * 2 * (ranks - 1) / ranks : 0;
    case COLLECTIVE_BROADCAST:
    case COLLECTIVE_REDUCE:
    case COLLECTIVE_SEND:
    case COLLECTIVE_RECEIVE:
        return bytes;
    default:
        return ranks ? bytes * (ranks - 1) : 0;
    }
}

/* NCCL's size is that of one rank's part. */
static void read_kineto(const struct arguments *arguments, struct dictionary *dictionary, struct collective_call *call)
{
    uint64_t in = count_in(arguments, dictionary, "In msg nelems"),
             out = count_in(arguments, dictionary, "Out msg nelems");
    uint64_t ranks = count_in(arguments, dictionary, "Group size");
    call->bytes = (in && out ? MIN(in, out) : in + out) * size_of_type(text_in(arguments, dictionary, "dtype"));
    if (call->kind == COLLECTIVE_ALL_TO_ALL && ranks)
        call->bytes = in * size_of_type(text_in(arguments, dictionary, "dtype")) / ranks;
    call->bus_bytes = bus_bytes_of(call, (double)ranks);
}

bool collective_read(const struct span *span, struct dictionary *dictionary, const struct map *ranks,
                     struct collective_call *call)
{
    const struct arguments *arguments = span->arguments;
    bool is_of_nccl = arguments_find(arguments, dictionary, NCCL_BYTES);
    call->kind = kind_named(is_of_nccl ? dictionary_text(dictionary, span->label.text)
                                       : text_in(arguments, dictionary, KINETO_NAME));
    if (call->kind == COLLECTIVE_KINDS)
        return false;
    if (is_of_nccl) {
        const struct payload *id = arguments_find(arguments, dictionary, NCCL_COMMUNICATOR);
        const uint64_t *count = id ? map_find(ranks, id->as_unsigned) : NULL;
        call->bytes = count_in(arguments, dictionary, NCCL_BYTES);
        call->bus_bytes = bus_bytes_of(call, count ? (double)*count : 0);
    } else {
        read_kineto(arguments, dictionary, call);
    }
    return true;
}
