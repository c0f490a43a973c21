/* Reads an export of Nsight Systems, and recognises the reports that it is made from. */
#include "core/import/nsys.h"

#include "core/import/reader.h"
#include "core/log.h"
#include "core/meanings.h"

#define REPORT_MAGIC "NVIDIA Tegra Profiler Report"

const char *nsys_string(struct nsys *nsys, int64_t id)
{
    sqlite3_reset(nsys->string_query);
    sqlite3_bind_int64(nsys->string_query, 1, id);
    return database_next(nsys->database, nsys->string_query) ? column_text(nsys->string_query, 0) : "";
}

const char *nsys_value(struct database *database, const char *table, const char *name)
{
    sqlite3_stmt *row = database_query(database, "SELECT value FROM %s WHERE name = '%s'", table, name);
    return database_next(database, row) ? column_text(row, 0) : "";
}

/* A function's name has the versions of its interface after it, as in cudaStreamGetCaptureInfo_v2_v11030. */
name_id nsys_name(struct nsys *nsys, int64_t id, enum string_use use)
{
    name_id *name = map_add(&nsys->names, (uint64_t)id << 2 | use, sizeof *name);
    if (unlikely(!*name)) {
        const char *text = nsys_string(nsys, id);
        text = *text ? text : "(unknown)";
        nsys->has_nccl |= use == STRING_KERNEL && name_means(text, MEANS_NCCL_KERNEL);
        *name = name_table_add(&nsys->import->names, use == STRING_KERNEL ? ENTRY_SYMBOL : ENTRY_TEXT, text,
                               use == STRING_CALL ? strcspn(text + 1, "_") + 1 : strlen(text));
    }
    return *name;
}

/* The exporter writes its own description last. People also cut exports down to the tables that they want. */
static void check_end(struct nsys *nsys)
{
    struct database *database = nsys->database;
    if (database_has_table(database, "META_DATA_EXPORT") || database_has_table(database, "EXPORT_META_DATA"))
        return;
    if (!nsys->import->event_count)
        database_fail(database, "this export has no events and did not finish, as when nsys is older than the report; "
                                "export it again with the nsys that recorded it");
    else if (!database->fault)
        log_warn("%s lacks the table that nsys exports last, so events may be missing", nsys->import->path);
}

bool nsys_read(struct database *database)
{
    struct nsys nsys = {database, database->import,
                        .string_query = database_query(database, "SELECT value FROM StringIds WHERE id = ?")};
    if (!nsys.string_query)
        return false;
    int64_t epoch_ns = nsys_begin_times(&nsys);
    json_object_set_new(nsys.import->header, "baseTimeNanoseconds", json_integer(epoch_ns));
    nsys.batches = (struct batches){epoch_ns, .mark_ns = INT64_MIN, .written_ns = INT64_MIN};
    nsys_begin_cuda(&nsys);
    nsys_begin_metrics(&nsys);
    nsys_read_events(&nsys);
    nsys_end_metrics(&nsys);
    nsys_end_times(&nsys);
    nsys_read_facts(&nsys);
    if (!database_has_table(database, "COMPOSITE_EVENTS") || nsys.import->event_count)
        check_end(&nsys);
    struct map *maps[] = {&nsys.names,          &nsys.captures, &nsys.labels, &nsys.ranks,
                          &nsys.last_mpi_calls, &nsys.metrics,  &nsys.gpus};
    for (size_t index = 0; index < COUNT_OF(maps); index++)
        map_free(maps[index]);
    rows_free(&nsys.records_at_hand);
    return true;
}

static enum match match_report(const uint8_t *head, size_t size)
{
    return size >= strlen(REPORT_MAGIC) && memcmp(head, REPORT_MAGIC, strlen(REPORT_MAGIC)) == 0 ? MATCH_TRACE
                                                                                                 : MATCH_NONE;
}

static enum reading read_report(struct import *import, struct input_file *file)
{
    if (file->size && !input_file_is_packed(file))
        return READ_NEEDS_NSYS;
    log_warn("%s: only nsys can read its own reports, and it needs them as plain files", import->path);
    return READ_FAILED;
}

const struct reader nsys_report_reader = {"a .nsys-rep", match_report, read_report};
