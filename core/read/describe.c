#include "core/read/describe.h"

#include "core/settings.h"

#include <stdio.h>

const char *const copy_direction_names[COPY_DIRECTIONS] = {"HtoH", "HtoD", "DtoH", "DtoD", "Unknown", "PtoP"};
const char *const memory_kind_names[MEMORY_KINDS] = {"Unknown", "Pageable", "Pinned", "Device", "Managed"};
const char *const ending_names[] = {[ENDING_EXITED] = "exited", [ENDING_RUNNING] = "running", [ENDING_DIED] = "died"};

void describe_transfer(char *name, size_t size, const struct gpu_work *work)
{
    if (work->kind == GPU_MEMSET)
        snprintf(name, size, "Memset (%s)", memory_kind_names[work->destination_kind]);
    else
        snprintf(name, size, "Memcpy %s (%s -> %s)", copy_direction_names[work->direction],
                 memory_kind_names[work->source_kind], memory_kind_names[work->destination_kind]);
}

json_t *json_count(uint64_t count)
{
    return json_integer((json_int_t)MIN(count, INT64_MAX));
}

json_t *describe_metadata(const struct process *process)
{
    struct dictionary *dictionary = process->dictionary;
    json_t *metadata = json_object();
    array_each (fact, &dictionary->facts) {
        if (fact->subject == FACT_METADATA)
            json_object_set_new(metadata, dictionary_text(dictionary, fact->key),
                                json_string(dictionary_text(dictionary, fact->value)));
    }
    /* The setting wins, as the environment does elsewhere. */
    const char *description = dictionary_fact(dictionary, FACT_SETTING, SETTING_DESCRIPTION);
    if (description)
        json_object_set_new(metadata, "description", json_string(description));
    return metadata;
}

json_t *describe_unchecked_command(const char *command, const struct homes *homes)
{
    int length = (int)strcspn(command, " ");
    char *shown = text_format("%.*s%s", length, command, command[length] ? " <hidden>" : "");
    char *hidden = homes_hide(homes, shown, true);
    json_t *described = json_string(hidden ? hidden : shown);
    free(hidden);
    free(shown);
    return described;
}

static void add_command(json_t *description, const struct process *process)
{
    const struct homes *homes = &process->dictionary->homes;
    const char *stored_as = dictionary_fact(process->dictionary, FACT_RUN, RUN_ARGUMENTS);
    char *hidden = homes_hide(homes, process->command, true);
    json_object_set_new(description, "command",
                        homes->are_hidden && !stored_as ? describe_unchecked_command(process->command, homes)
                                                        : json_string(hidden ? hidden : process->command));
    json_object_set_new(description, "arguments",
                        json_string(homes->are_hidden ? "safe"
                                    : stored_as       ? stored_as
                                                      : "all"));
    free(hidden);
}

json_t *describe_process(const struct process *process)
{
    json_t *description = json_pack("{sI so ss ss ss ss so so so}", "pid", (json_int_t)process->pid, "rank",
                                    process->rank < 0 ? json_null() : json_integer(process->rank), "program",
                                    process->program, "host", process->host, "ending", ending_names[process->ending],
                                    "gpu", process->gpu, "metadata", describe_metadata(process), "emitted",
                                    json_count(process->emitted), "retired", json_count(process->retired));
    add_command(description, process);
    for (int loss = 0; loss < LOSS_KINDS; loss++)
        json_object_set_new(description, loss_keys[loss], json_count(process->losses[loss]));
    json_object_set_new(description, "damage", process->damage ? json_string(process->damage) : json_null());
    return description;
}

json_t *describe_device(const struct process *process, uint32_t device)
{
    const char *text = dictionary_fact(process->dictionary, FACT_DEVICE, device);
    json_t *properties = text ? json_loads(text, 0, NULL) : NULL;
    if (!json_is_object(properties)) {
        json_decref(properties);
        properties = json_object();
    }
    json_object_set_new(properties, "id", json_integer(device));
    return properties;
}

const char *gpu_status_with(const char *so_far, const char *own)
{
    bool has_fault = strcmp(so_far, GPU_OK) != 0 && strcmp(so_far, GPU_NOT_USED) != 0;
    return has_fault || !own || strcmp(own, GPU_NOT_USED) == 0 ? so_far : own;
}

const char *describe_gpu_status(const json_t *processes)
{
    const char *status = GPU_NOT_USED;
    size_t index;
    const json_t *process;
    json_array_foreach (processes, index, process)
        status = gpu_status_with(status, json_string_value(json_object_get(process, "gpu")));
    return status;
}
