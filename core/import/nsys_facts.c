/* What an export says of its processes, threads and GPUs. Of the environment, only the rank is read. */
#include "core/import/nsys.h"
#include "core/run.h"

#include <stdio.h>

#define LAUNCHER "nsys-launcher" /* the name that a program has before its exec */

/* Under the names of Kineto's deviceProperties. */
#define DEVICES_QUERY                                                                                                 \
    "SELECT id, name, totalMemory AS totalGlobalMem, computeMajor, computeMinor, maxThreadsPerBlock, "                \
    "maxWarpsPerSm * threadsPerWarp AS maxThreadsPerMultiprocessor, maxRegistersPerBlock AS regsPerBlock, "           \
    "maxRegistersPerSm AS regsPerMultiprocessor, threadsPerWarp AS warpSize, maxShmemPerBlock AS sharedMemPerBlock, " \
    "maxShmemPerSm AS sharedMemPerMultiprocessor, smCount AS numSms FROM TARGET_INFO_GPU"

static THREAD_LOCAL struct database *asked_database; /* run_rank_by() passes no context */

static char *variable_of(const char *name)
{
    sqlite3_stmt *row = database_query(asked_database,
                                       "SELECT trim(substr(value, %zu), '\"') FROM META_DATA_CAPTURE "
                                       "WHERE name = 'PROCESS_0:ENVIRONMENT_VARIABLE' AND value GLOB '%s=*'",
                                       strlen(name) + 2, name);
    return database_next(asked_database, row) ? (char *)column_text(row, 0) : NULL;
}

static struct imported_process *find_process(struct nsys *nsys, int64_t global_id)
{
    struct imported_process **process = map_find(&nsys->import->processes_by_key, PID_OF(global_id));
    return process ? *process : NULL;
}

static void read_devices(struct nsys *nsys)
{
    struct database *database = nsys->database;
    json_t *devices = memory_checked(json_array());
    json_object_set_new(nsys->import->header, "deviceProperties", devices);
    database_each (row, database,
                   database_query(database, DEVICES_QUERY)
                       ?: database_query(database, "SELECT id, name FROM TARGET_INFO_GPU"))
        json_array_append_new(devices, database_row_as_json(row));
}

/* Both tables list the whole machine. */
static void read_names(struct nsys *nsys)
{
    struct database *database = nsys->database;
    struct name_table *names = &nsys->import->names;
    database_each (row, database,
                   database_query(database, "SELECT globalPid, name FROM PROCESSES WHERE name != '" LAUNCHER "'")) {
        struct imported_process *process = find_process(nsys, column_number(row, 0));
        if (process)
            process->name = name_table_text(names, basename(column_text(row, 1)));
    }
    database_each (row, database, database_query(database, "SELECT globalTid, nameId FROM ThreadNames")) {
        struct imported_process *process = find_process(nsys, column_number(row, 0));
        struct imported_thread **thread =
            process ? map_find(&process->threads_by_key, TID_OF(column_number(row, 0))) : NULL;
        if (thread && !(*thread)->name && strcmp(nsys_string(nsys, column_number(row, 1)), LAUNCHER) != 0)
            (*thread)->name = nsys_name(nsys, column_number(row, 1), STRING_TEXT);
    }
}

/* The recording hides all but its first word, unless the user asks for them. */
static char *read_command(struct database *database)
{
    sqlite3_stmt *row =
        database_query(database, "SELECT group_concat(value, ' ') FROM (SELECT value FROM META_DATA_CAPTURE "
                                 "WHERE name = 'PROCESS_0:COMMAND' OR name GLOB 'PROCESS_0:ARGUMENT_*' "
                                 "ORDER BY name != 'PROCESS_0:COMMAND', length(name), name)");
    return text_copy(database_next(database, row) ? column_text(row, 0) : "");
}

/* torchrun tells its processes their ranks by variables that the export lacks, and gives each the GPU of that number.
 */
static void rank_by_gpus(struct nsys *nsys)
{
    struct map taken = {0};
    size_t count = 0;
    array_each (each, &nsys->import->processes) {
        const struct imported_process *process = *each;
        const void *used = map_next(&process->devices, NULL);
        if (!used && !process->gpu_work.count)
            continue;
        uint32_t device =
            process->gpu_work.count ? process->gpu_work.items[process->gpu_work.count - 1].device : map_key_of(used);
        *(long *)map_add(&nsys->ranks, process->pid, sizeof(long)) = device;
        (void)map_add(&taken, device, 0);
        count++;
    }
    if (count < 2 || taken.count < count)
        map_free(&nsys->ranks);
    map_free(&taken);
}

/* The environment is that of the first process, which may have started several ranks. */
static void read_ranks(struct nsys *nsys, size_t traced_count)
{
    struct database *database = asked_database = nsys->database;
    database_each (row, database, database_query(database, "SELECT globalTid, rank FROM MPI_RANKS"))
        *(long *)map_add(&nsys->ranks, PID_OF(column_number(row, 0)), sizeof(long)) = column_number(row, 1);
    if (!nsys->ranks.count && nsys->has_nccl)
        rank_by_gpus(nsys);
    long by_environment = traced_count == 1 ? run_rank_by(variable_of) : -1;
    array_each (process, &nsys->import->processes) {
        const long *rank = map_find(&nsys->ranks, (*process)->pid) ?: &by_environment;
        char text[24];
        snprintf(text, sizeof text, "%ld", *rank);
        import_run_fact(nsys->import, *process, RUN_RANK, *rank >= 0 && *rank <= INT32_MAX ? text : NULL);
    }
}

void nsys_read_facts(struct nsys *nsys)
{
    struct import *import = nsys->import;
    struct database *database = nsys->database;
    size_t traced_count = 0;
    array_each (process, &import->processes)
        traced_count += (*process)->has_events;
    read_devices(nsys);
    read_names(nsys);
    read_ranks(nsys, traced_count);
    json_object_set_new(import->header, "host_name",
                        json_string(nsys_value(database, "TARGET_INFO_SYSTEM_ENV", "Hostname")));
    const char *cpu = nsys_value(database, "TARGET_INFO_SYSTEM_ENV", "CpuDescription");
    const char *program = basename(nsys_value(database, "META_DATA_CAPTURE", "PROCESS_0:COMMAND"));
    char *command = read_command(database);
    array_each (each, &import->processes) {
        struct imported_process *process = *each;
        if (traced_count && !process->has_events) /* samples may be of the whole machine, and of nsys itself */
            import_free_events(process);
        if (!process->name && *program)
            process->name = name_table_add(&import->names, ENTRY_TEXT, program, strcspn(program, " "));
        import_run_fact(import, process, RUN_COMMAND, command);
        import_run_fact(import, process, RUN_CPU, cpu);
    }
    free(command);
}
