/* An export's NVTX events, and the calls of MPI, cuBLAS and cuDNN, which become zones. */
#include "core/auto.h"
#include "core/import/nsys.h"
#include "core/meanings.h"
#include "core/zone_names.h"

#include <stdio.h>

enum nvtx_type {
    NVTX_CATEGORY = 33,
    NVTX_MARK,
    NVTX_THREAD_NAME = 39,
    NVTX_PUSH_POP = 59,
    NVTX_START_END,
    NVTX_DOMAIN = 75,
};

enum {
    TYPE = NSYS_OWN_COLUMNS,
    TEXT,
    TEXT_ID,
    DOMAIN,
    CATEGORY,
    COLOR,
    FIRST_PAYLOAD,
    PAYLOADS_END = FIRST_PAYLOAD + 6
};

#define MOST_ARGUMENTS 8
#define RANK_THREAD "MPI Rank "

/* A domain's own name is kept as its category 0's. */
static name_id *label_of(struct nsys *nsys, const struct occasion *at, int64_t domain, int64_t category)
{
    const int64_t key[] = {at->process->pid, domain, category};
    return map_add(&nsys->labels, hash_bytes(key, sizeof key, 0), sizeof(name_id));
}

static void add_text(struct value *arguments, const char *key, const char *text)
{
    value_set_text(value_add_member(arguments, key), text);
}

static void add_number(struct value *arguments, const char *key, const struct cell *cell)
{
    struct payload real = {PAYLOAD_REAL, .as_real = cell_real(cell)};
    if (cell->type == SQLITE_FLOAT)
        value_set_number(value_add_member(arguments, key), PAYLOAD_REAL, real.as_unsigned);
    else if (cell->type == SQLITE_INTEGER)
        value_set_number(value_add_member(arguments, key), PAYLOAD_SIGNED, cell->number);
}

/* Ranks may start recording at different calls, so collectives are not numbered: 0 ranks has them matched by time. */
static void mark_as_mpi(struct value *arguments, const char *name)
{
    add_text(arguments, "source", "mpi");
    if (name_meanings(name, MEANINGS_COLLECTIVE))
        value_set_number(value_add_member(arguments, MPI_ARGUMENT_RANKS), PAYLOAD_UNSIGNED, 0);
}

/* Copies the name, since the table's texts move as it grows. */
static const char *label_text(struct nsys *nsys, name_id label, char text[NAME_MAX_BYTES + 1])
{
    *stpncpy(text, import_text_of(nsys->import, label) ?: "", NAME_MAX_BYTES) = '\0';
    return text;
}

/* A range that the program never ended has no end, or has both its times on the machine's clock. It then comes last of
 * all, perhaps after its begin's batch. Returns whether it is one. */
static bool settle_open_range(const struct nsys *nsys, struct occasion *at, const struct cell *row)
{
    bool is_on_machine_clock = nsys->end_ns && nsys->start_ns > nsys->end_ns && at->begin_ns >= nsys->start_ns;
    if (is_on_machine_clock) {
        at->begin_ns = MAX(at->begin_ns - nsys->start_ns, nsys->batches.written_ns);
        at->end_ns = MAX(at->end_ns - nsys->start_ns, at->begin_ns);
    }
    if (row[NSYS_END].type == SQLITE_NULL)
        at->end_ns = nsys->end_ns;
    return is_on_machine_clock || row[NSYS_END].type == SQLITE_NULL;
}

static void add_nvtx_event(struct nsys *nsys, struct occasion at, const struct cell *row, char phase, const char *name)
{
    struct value arguments[MOST_ARGUMENTS] = {EMPTY_OBJECT};
    char domain_name[NAME_MAX_BYTES + 1], category_name[NAME_MAX_BYTES + 1], plain[NAME_MAX_BYTES + 1], color[16];
    int64_t domain = row[DOMAIN].number, category = row[CATEGORY].number;
    if (domain && name_means(name, MEANS_MPI)) {
        mark_as_mpi(arguments, name);
    } else if (domain) {
        name_id label = *label_of(nsys, &at, domain, 0);
        snprintf(domain_name, sizeof domain_name, "domain %lld", (long long)domain); /* a slice may lack its name */
        add_text(arguments, "domain", label ? label_text(nsys, label, domain_name) : domain_name);
    }
    if (category && *label_of(nsys, &at, domain, category))
        add_text(arguments, "category", label_text(nsys, *label_of(nsys, &at, domain, category), category_name));
    else if (category)
        add_number(arguments, "category", &row[CATEGORY]);
    if (row[COLOR].number) {
        snprintf(color, sizeof color, "#%06x", (unsigned)row[COLOR].number & 0xffffff);
        add_text(arguments, "color", color);
    }
    for (uint32_t column = FIRST_PAYLOAD, span = arguments->span; column < PAYLOADS_END && arguments->span == span;
         column++)
        add_number(arguments, "payload", &row[column]);
    if (phase == 'i')
        at.end_ns = at.begin_ns;
    else
        at.is_clipped |= settle_open_range(nsys, &at, row);
    /* emit_nvtx numbers every operator, which would soon fill the dictionary. */
    if (strstr(name, ", op_id = ") && strlen(name) < sizeof plain && zone_name_plain(name, plain))
        name = plain;
    import_named_event(nsys->import, &at, phase, name, arguments);
}

static void name_thread(struct nsys *nsys, const struct occasion *at, const char *name)
{
    import_thread(nsys->import, at->process, VALUE_OF_ID(at->tid))->name = name_table_text(&nsys->import->names, name);
    if (strncmp(name, RANK_THREAD, strlen(RANK_THREAD)) == 0)
        *(long *)map_add(&nsys->ranks, at->process->pid, sizeof(long)) = strtol(name + strlen(RANK_THREAD), NULL, 10);
}

static void read_nvtx(struct nsys *nsys, const struct occasion *at, const struct cell *row)
{
    int64_t type = row[TYPE].number;
    const char *name =
        row[TEXT_ID].type == SQLITE_NULL ? cell_text(&row[TEXT]) : nsys_string(nsys, row[TEXT_ID].number);
    if (type == NVTX_PUSH_POP || type == NVTX_START_END || type == NVTX_MARK)
        add_nvtx_event(nsys, *at, row, type == NVTX_PUSH_POP ? 'X' : type == NVTX_MARK ? 'i' : 'b', name);
    else if (type == NVTX_THREAD_NAME)
        name_thread(nsys, at, name);
    else if (type == NVTX_DOMAIN || (type == NVTX_CATEGORY && row[CATEGORY].number))
        *label_of(nsys, at, row[DOMAIN].number, type == NVTX_DOMAIN ? 0 : row[CATEGORY].number) =
            name_table_text(&nsys->import->names, name);
}

static void read_mpi_call(struct nsys *nsys, const struct occasion *at, const struct cell *row)
{
    enum { NAME = NSYS_OWN_COLUMNS, BYTES, PEER };
    /* One call has a row for each of its requests, or for each direction. */
    int64_t *last_ns = map_add(&nsys->last_mpi_calls, key_of_pair(at->process->pid, at->tid), sizeof *last_ns);
    if (*last_ns == at->end_ns)
        return;
    *last_ns = at->end_ns;
    struct value arguments[MOST_ARGUMENTS] = {EMPTY_OBJECT};
    const char *name = nsys_string(nsys, row[NAME].number);
    mark_as_mpi(arguments, name);
    add_number(arguments, MPI_ARGUMENT_BYTES, &row[BYTES]);
    add_number(arguments, MPI_ARGUMENT_PEER, &row[PEER]);
    import_named_event(nsys->import, at, 'X', name, arguments);
}

static void read_library_call(struct nsys *nsys, const struct occasion *at, const struct cell *row)
{
    import_named_event(nsys->import, at, 'X', nsys_string(nsys, row[NSYS_OWN_COLUMNS].number), NULL);
}

#define MPI_COLUMNS "start end globalTid textId size? remoteRank?"

const struct nsys_table nsys_range_tables[] = {
    {"NVTX_EVENTS",
     "start end globalTid eventType text? textId? domainId? category? color? "
     "uint64Value? int64Value? doubleValue? uint32Value? int32Value? floatValue?",
     read_nvtx},
    {"MPI_P2P_EVENTS", MPI_COLUMNS, read_mpi_call},
    {"MPI_COLLECTIVES_EVENTS", MPI_COLUMNS, read_mpi_call},
    {"MPI_START_WAIT_EVENTS", MPI_COLUMNS, read_mpi_call},
    {"MPI_OTHER_EVENTS", MPI_COLUMNS, read_mpi_call},
    {"CUBLAS_EVENTS", "start end globalTid nameId", read_library_call},
    {"CUDNN_EVENTS", "start end globalTid nameId", read_library_call},
    {0},
};
