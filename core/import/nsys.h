/* What the parts of the reader of Nsight Systems' SQLite exports share. Times there are nanoseconds from the session's
 * start, and a global id holds a pid and a tid. */
#pragma once

#include "core/import/batches.h"
#include "core/import/database_rows.h"
#include "core/import/events.h"

#define PID_OF(global_id) ((uint32_t)((global_id) >> 24 & 0xffffff))
#define TID_OF(global_id) ((uint32_t)((global_id)&0xffffff))

/* What a text of StringIds becomes. */
enum string_use { STRING_TEXT, STRING_KERNEL, STRING_CALL };

struct nsys_window {
    int64_t begin_ns, end_ns;
};

struct nsys {
    struct database *database;
    struct import *import;
    sqlite3_stmt *string_query;
    struct map names;                  /* by id and use */
    int64_t start_ns, end_ns;          /* of the session, or 0. The start is on the machine's clock */
    int64_t origin_ns;                 /* what --ts-normalize added to every time */
    ARRAY(struct nsys_window) windows; /* in order and apart; none if the export is whole */
    struct batches batches;
    bool has_nccl;
    /* CUDA: */
    struct row_query records; /* of events */
    struct rows records_at_hand;
    struct map captures; /* how many are under way, by pid */
    /* NVTX and MPI: */
    struct map labels; /* the names of domains and categories */
    struct map ranks;  /* by pid */
    struct map last_mpi_calls;
    /* GPU metrics: */
    struct map metrics, gpus;
    uint64_t low_metric_ids; /* a bit for each of those below 63 that is read */
};

/* A table of events. Its first three columns are the begin, the end and the global id. */
struct nsys_table {
    const char *name, *columns;
    void (*read)(struct nsys *, const struct occasion *, const struct cell *row);
};

enum { NSYS_BEGIN, NSYS_END, NSYS_OWNER, NSYS_OWN_COLUMNS };

/* Each list ends with one that has no name. */
extern const struct nsys_table nsys_cuda_tables[], nsys_range_tables[], nsys_metric_tables[];

/* "" if there is none. It lasts until the next call. */
const char *nsys_string(struct nsys *nsys, int64_t id);
/* From a table of names and values; "" if there is none. */
const char *nsys_value(struct database *database, const char *table, const char *name);
name_id nsys_name(struct nsys *nsys, int64_t id, enum string_use use);

/* A time as the export has it, counted from the session's start. */
static inline int64_t nsys_time(const struct nsys *nsys, int64_t ns)
{
    return ns > 0 ? ns - nsys->origin_ns : ns;
}

/* Reads the row once for each window that cuts it, or else whole. */
void nsys_read_in_windows(struct nsys *nsys, const struct nsys_table *table, const struct occasion *at,
                          const struct cell *row);

/* Reads the samples and then the tables of events. */
void nsys_read_events(struct nsys *nsys);
/* These come before. The first returns the session's start on the wall clock. */
int64_t nsys_begin_times(struct nsys *nsys);
void nsys_begin_cuda(struct nsys *nsys);
void nsys_begin_metrics(struct nsys *nsys);
void nsys_read_samples(struct nsys *nsys);
/* Says who gets the GPU's metrics from now on. */
void nsys_note_gpu_user(struct nsys *nsys, uint32_t device, struct imported_process *process);
/* These come after. */
void nsys_end_metrics(struct nsys *nsys);
void nsys_end_times(struct nsys *nsys);
void nsys_read_facts(struct nsys *nsys);
