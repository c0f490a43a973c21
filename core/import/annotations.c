#include "core/import/annotations.h"

#include "core/format/trace_words.h"
#include "core/import/shapes.h"
#include "core/operator_inputs.h"

#define PYTORCH_STEP "ProfilerStep#"

struct reading {
    struct import *import;
    struct item *item;
    struct label label;
    const struct value *category;
    size_t count;
    struct annotation_detail detail;
};

static uint8_t flag_of(const struct value *argument)
{
    if (argument->type != VALUE_TRUE)
        return 0;
    return (value_has_key(argument, "root") ? ITEM_ROOT : 0) | (value_has_key(argument, "clipped") ? ITEM_CLIPPED : 0) |
           (value_has_key(argument, "unfinished") ? ITEM_UNFINISHED : 0);
}

uint8_t import_flags(const struct value *arguments)
{
    uint8_t flags = 0;
    value_each (argument, arguments)
        flags |= flag_of(argument);
    return flags;
}

/* Texts that differ in every event must not take the room that names need. */
static struct payload payload_of(struct import *import, const struct value *value)
{
    if (value->type != VALUE_STRING)
        return value_number(value);
    if (import->names.offsets.count > NAME_MAX_COUNT / 2 || import->names.bytes.count > DICTIONARY_MAX_BYTES / 2 ||
        value->size > NAME_MAX_BYTES)
        return (struct payload){0};
    return (struct payload){PAYLOAD_TEXT, .as_unsigned = name_table_text(&import->names, value->text)};
}

static void keep_as(struct reading *reading, const char *key, struct payload value)
{
    if (value.type && reading->count < ARGUMENTS_MAX && reading->import->names.offsets.count < NAME_MAX_COUNT / 4 * 3)
        reading->detail.arguments[reading->count++] =
            (struct argument){name_table_text(&reading->import->names, key), value};
}

static void keep(struct reading *reading, const struct value *argument)
{
    const char *key = argument->key;
    if (strncmp(key, RENAMED_KEY_PREFIX, strlen(RENAMED_KEY_PREFIX)) == 0 &&
        renamed_argument_key(key + strlen(RENAMED_KEY_PREFIX)))
        key += strlen(RENAMED_KEY_PREFIX);
    keep_as(reading, key, payload_of(reading->import, argument));
}

/* XLA writes every number in quotes. Its "flow" differs in every event, and says no more than the correlation. */
static bool read_xla_argument(struct reading *reading, const struct value *argument)
{
    bool is_step = value_has_key(argument, "step_num");
    if (is_step)
        reading->item->flags |= ITEM_ROOT;
    if (is_step || value_has_key(argument, "correlation_id"))
        keep_as(reading, argument->key, (struct payload){PAYLOAD_UNSIGNED, .as_unsigned = value_count(argument)});
    return is_step || value_has_key(argument, "correlation_id") ||
           (value_has_key(argument, "flow") && argument->type == VALUE_STRING);
}

static void read_argument(struct reading *reading, const struct value *argument)
{
    const char *text = value_text(argument);
    const struct zone_source *source = value_has_key(argument, "source") ? zone_source_named(text) : NULL;
    reading->item->flags |= flag_of(argument);
    if (source)
        reading->label.category = source->category;
    else if (value_has_key(argument, "domain"))
        reading->label.domain = import_name_of(reading->import, argument);
    else if (value_has_key(argument, "color") && *text == '#')
        reading->label.color = 0xff000000 | strtoul(text + 1, NULL, 16);
    else if (value_has_key(argument, "category"))
        reading->category = argument;
    else if (value_has_key(argument, "payload") ||
             (reading->label.category == CATEGORY_OPERATOR && value_has_key(argument, INPUTS_KEY)))
        reading->detail.payload = payload_of(reading->import, argument);
    else if (!value_has_key(argument, "crosses on thread") && !read_xla_argument(reading, argument))
        keep(reading, argument);
}

static bool is_from_pytorch(const struct value *arguments)
{
    value_each (argument, arguments) {
        if (value_has_key(argument, "External id") || value_has_key(argument, "Python id"))
            return true;
    }
    return false;
}

/* Its operators carry ids that would outweigh them. Only their inputs and a collective's arguments are of use. */
static void read_pytorch_arguments(struct reading *reading, const struct event *event)
{
    const struct value *arguments = event->arguments;
    char inputs[INPUTS_TEXT_SIZE];
    if (import_operator_inputs(event, inputs))
        reading->detail.payload = payload_of(reading->import, &(struct value){.text = inputs, .type = VALUE_STRING});
    static const char *const keys[] = {"Collective name", "In msg nelems", "Out msg nelems",    "dtype",
                                       "Group size",      "Seq",           "Process Group Name"};
    if (!value_member(arguments, "Collective name"))
        return;
    for (size_t index = 0; index < COUNT_OF(keys); index++) {
        const struct value *argument = value_member(arguments, keys[index]);
        if (argument)
            keep(reading, argument);
    }
}

static uint32_t category_number(struct import *import, const struct value *category, name_id domain)
{
    if (!*value_text(category))
        return value_count(category);
    uint32_t number = NAMED_CATEGORY | import_name_of(import, category);
    (void)map_add(&import->categories, key_of_pair(domain, number), 0);
    return number;
}

static name_id name_of_label(struct import *import, struct label label)
{
    if (label.domain || label.color)
        return name_table_add(&import->names, ENTRY_LABEL, &label, sizeof label);
    return label.category ? import_label(import, label.text, label.category) : label.text;
}

void import_annotation(struct import *import, struct event *event)
{
    struct reading reading; /* its arguments are many, and are not cleared */
    reading.import = import;
    reading.item = &event->item;
    reading.label = (struct label){.text = name_table_text(&import->names, event->name)};
    reading.category = NULL;
    reading.count = 0;
    reading.detail.payload = (struct payload){0};

    const struct zone_source *source =
        zone_source_named(strcmp(event->category, "Operator") ? event->category : "cpu_op");
    if (source && source->is_trace_category)
        reading.label.category = source->category;
    if (reading.label.category == CATEGORY_PYTHON_CALL)
        event->item.flags |= ITEM_IS_PYTHON;
    if (strncmp(event->name, PYTORCH_STEP, strlen(PYTORCH_STEP)) == 0) {
        event->item.flags |= ITEM_IS_STEP;
        reading.label.category = 0; /* older versions count it among the operators */
    }
    if (is_from_pytorch(event->arguments)) {
        read_pytorch_arguments(&reading, event);
    } else {
        value_each (argument, event->arguments)
            read_argument(&reading, argument);
    }
    event->process->uses_mpi |= reading.label.category == CATEGORY_MPI;
    if (reading.category)
        reading.label.category = category_number(import, reading.category, reading.label.domain);
    event->item.name = name_of_label(import, reading.label);
    if (reading.count || reading.detail.payload.type)
        event->item.detail = import_keep_detail(import, &reading.detail,
                                                sizeof(struct payload) + reading.count * sizeof(struct argument));
}

struct payload import_kept_argument(const struct import *import, const struct annotation_detail *detail,
                                    const char *key)
{
    for (size_t index = 0; index < ARGUMENTS_MAX && detail->arguments[index].key; index++) {
        const char *own = import_text_of(import, detail->arguments[index].key);
        if (own && strcmp(own, key) == 0)
            return detail->arguments[index].value;
    }
    return (struct payload){0};
}
