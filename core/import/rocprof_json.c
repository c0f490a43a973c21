#include "core/import/rocprof_json.h"

#include "core/import/facts.h"
#include "core/import/rocm.h"

#define AGENT_IS_GPU 2

enum record_list { LIST_CALLS, LIST_MARKERS, LIST_KERNELS, LIST_COPIES };

/* It waits for the end of its process, since the tables may come after it. */
struct rocprof_record {
    enum record_list list;
    struct occasion at;
    struct rocm_place place;
    uint32_t kind, operation;
    uint64_t agent, source_agent; /* handles */
    uint64_t kernel, bytes;
    struct rocm_kernel sizes;
};

struct symbol {
    char *name;
    uint32_t registers;
};

/* Of one process. */
struct reading {
    struct import *import;
    struct json_file *file;
    json_t *metadata, *kinds;
    struct map gpus, symbols, messages; /* by handle, id and correlation */
    enum record_list list;
    ARRAY(struct rocprof_record) records;
};

static uint64_t handle_of(const struct value *owner, const char *key)
{
    return member_count(value_member(owner, key), "handle");
}

static void read_sizes(const struct value *sizes, uint32_t triple[3])
{
    triple[0] = member_count(sizes, "x");
    triple[1] = member_count(sizes, "y");
    triple[2] = member_count(sizes, "z");
}

static bool read_record(void *context)
{
    struct reading *reading = context;
    const struct value *fields = json_file_fields(reading->file), *dispatch = value_member(fields, "dispatch_info");
    if (!fields)
        return false;
    struct rocprof_record record = {reading->list,
                                    {NULL, member_count(fields, "thread_id"),
                                     (int64_t)member_count(fields, "start_timestamp"),
                                     .end_ns = (int64_t)member_count(fields, "end_timestamp")},
                                    {0, handle_of(fields, "stream_id"), handle_of(dispatch, "queue_id"),
                                     member_count(value_member(fields, "correlation_id"), "internal")},
                                    member_count(fields, "kind"),
                                    member_count(fields, "operation"),
                                    dispatch ? handle_of(dispatch, "agent_id") : handle_of(fields, "dst_agent_id"),
                                    handle_of(fields, "src_agent_id"),
                                    member_count(dispatch, "kernel_id"),
                                    member_count(fields, "bytes"),
                                    {.shared_bytes = member_count(dispatch, "group_segment_size")}};
    read_sizes(value_member(dispatch, "grid_size"), record.sizes.work_items);
    read_sizes(value_member(dispatch, "workgroup_size"), record.sizes.block);
    *long_array_push(&reading->records) = record;
    return (value_member(fields, "start_timestamp") && occasion_is_sound(&record.at)) ||
           json_file_reject_value(reading->file, "this record needs a \"start_timestamp\" in nanoseconds");
}

static bool read_records(void *context, const char *key)
{
    static const struct {
        char key[16];
        enum record_list list;
    } lists[] = {{"hip_api", LIST_CALLS},      {"hsa_api", LIST_CALLS},           {"rccl_api", LIST_CALLS},
                 {"marker_api", LIST_MARKERS}, {"kernel_dispatch", LIST_KERNELS}, {"memory_copy", LIST_COPIES}};
    struct reading *reading = context;
    for (size_t index = 0; index < COUNT_OF(lists); index++) {
        reading->list = lists[index].list;
        if (strcmp(key, lists[index].key) == 0)
            return json_file_items(reading->file, read_record, reading);
    }
    return json_file_skip(reading->file);
}

static struct symbol *keep_text(struct map *texts, uint64_t key, const char *text)
{
    struct symbol *symbol = map_add(texts, key, sizeof *symbol);
    free(symbol->name);
    symbol->name = text_copy(text);
    return symbol;
}

/* They stay out of the dictionary until they are used: libraries bring tens of thousands. */
static bool read_symbol(void *context)
{
    struct reading *reading = context;
    const struct value *fields = json_file_fields(reading->file);
    const char *name = member_text(fields, "formatted_kernel_name");
    keep_text(&reading->symbols, member_count(fields, "kernel_id"), *name ? name : member_text(fields, "kernel_name"))
        ->registers = member_count(fields, "arch_vgpr_count");
    return fields;
}

static bool read_message(void *context)
{
    struct reading *reading = context;
    const struct value *fields = json_file_fields(reading->file);
    keep_text(&reading->messages, (uint32_t)member_count(fields, "key"), member_text(fields, "value"));
    return fields;
}

static bool read_tree(struct reading *reading, json_t **tree)
{
    json_decref(*tree);
    *tree = json_file_take(reading->file) ? json_file_tree(reading->file) : NULL;
    return *tree;
}

static bool read_agent(void *context)
{
    struct reading *reading = context;
    json_t *agent = NULL;
    if (!read_tree(reading, &agent))
        return false;
    if (field_count(agent, "type") == AGENT_IS_GPU) {
        uint32_t device =
            field_count(agent, json_object_get(agent, "gpu_index") ? "gpu_index" : "logical_node_type_id");
        *(uint32_t *)map_add(&reading->gpus, field_count(json_object_get(agent, "id"), "handle"), sizeof device) =
            device;
        rocm_add_device(reading->import, device, field_text(agent, "product_name"));
    }
    json_decref(agent);
    return true;
}

static bool read_strings(void *context, const char *key)
{
    struct reading *reading = context;
    if (strcmp(key, "buffer_records") == 0)
        return read_tree(reading, &reading->kinds);
    return strcmp(key, "marker_api") == 0 ? json_file_items(reading->file, read_message, reading)
                                          : json_file_skip(reading->file);
}

static bool read_part(void *context, const char *key)
{
    struct reading *reading = context;
    if (strcmp(key, "metadata") == 0)
        return read_tree(reading, &reading->metadata);
    if (strcmp(key, "agents") == 0)
        return json_file_items(reading->file, read_agent, reading);
    if (strcmp(key, "kernel_symbols") == 0)
        return json_file_items(reading->file, read_symbol, reading);
    if (strcmp(key, "strings") == 0)
        return json_file_members(reading->file, read_strings, reading);
    return strcmp(key, "buffer_records") == 0 ? json_file_members(reading->file, read_records, reading)
                                              : json_file_skip(reading->file);
}

static uint32_t device_of(const struct reading *reading, uint64_t agent)
{
    const uint32_t *device = map_find(&reading->gpus, agent);
    return device ? *device : 0;
}

static void deliver(const struct reading *reading, struct rocprof_record *record)
{
    const json_t *operations = json_object_get(json_array_get(reading->kinds, record->kind), "operations");
    const char *operation = json_string_value(json_array_get(operations, record->operation)) ?: "(unknown)";
    const struct symbol *symbol = record->list == LIST_KERNELS
                                      ? map_find(&reading->symbols, record->kernel)
                                      : map_find(&reading->messages, record->place.correlation);
    record->place.device = device_of(reading, record->agent);
    record->sizes.name = symbol ? symbol->name : "";
    record->sizes.registers = symbol ? symbol->registers : 0;
    if (record->list == LIST_KERNELS)
        rocm_add_kernel(reading->import, &record->at, record->place, &record->sizes);
    else if (record->list == LIST_COPIES)
        rocm_add_copy(reading->import, &record->at, record->place, operation, record->bytes,
                      device_of(reading, record->source_agent), record->place.device);
    else if (record->list == LIST_MARKERS)
        rocm_add_marker(reading->import, &record->at, operation, record->sizes.name);
    else
        rocm_add_call(reading->import, &record->at, operation, record->place.correlation, 0);
}

static void describe(const struct reading *reading, struct imported_process *process)
{
    ARRAY(char) command = {0};
    size_t index;
    const json_t *word;
    json_array_foreach (json_object_get(reading->metadata, "command"), index, word) {
        for (const char *next = json_string_value(word); next && *next; next++)
            *array_push(&command) = *next;
        *array_push(&command) = ' ';
    }
    *array_at(&command, MAX(command.count, 1) - 1) = '\0';
    rocm_describe(reading->import, process, command.items,
                  field_text(json_object_get(reading->metadata, "node"), "hostname"));
    array_free(&command);
}

static void free_texts(struct map *texts)
{
    struct symbol *symbol;
    map_each (symbol, texts)
        free(symbol->name);
    map_free(texts);
}

static bool read_process(void *context)
{
    struct reading reading = *(const struct reading *)context;
    bool is_read = json_file_members(reading.file, read_part, &reading);
    struct imported_process *process =
        import_process(reading.import, VALUE_OF_ID(field_count(reading.metadata, "pid")));
    describe(&reading, process);
    array_each (record, &reading.records) {
        record->at.process = process;
        if (is_read)
            deliver(&reading, record);
    }
    array_free(&reading.records);
    free_texts(&reading.symbols);
    free_texts(&reading.messages);
    map_free(&reading.gpus);
    json_decref(reading.metadata);
    json_decref(reading.kinds);
    const char *fault = import_count_fault(reading.import->processes.count, reading.import->thread_count);
    return is_read && (!fault || json_file_fail(reading.file, "%s", fault));
}

bool rocprof_json_read(struct import *import, struct json_file *file)
{
    struct reading empty = {.import = import, .file = file};
    return json_file_peek(file) == '{' ? read_process(&empty) : json_file_items(file, read_process, &empty);
}
