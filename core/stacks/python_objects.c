#include "core/stacks/python_objects.h"

#include "core/format.h"
#include "core/stacks/remote.h"

#include <string.h>

#define MOST_KEYS_SEARCHED 512
#define MOST_HINTS 4096
#define LONGEST_CODE_SEARCHED (4 * KIB)

/* Offsets that all known versions share. */
enum {
    OBJECT_TYPE = 8,
    OBJECT_FIRST = 16, /* a sequence's length, or what a wrapper, a cell or a module holds */
    TYPE_NAME = 24,
    TYPE_BASIC_SIZE = 32,
    TYPE_FLAGS = 168,
    TYPE_DICT_OFFSET = 288,
    FUNCTION_CODE = 48,
    DICT_KEYS = 32,
    DICT_VALUES = 40,
    SET_MASK = 32,
    SET_TABLE = 40,
    OLD_CODE_BYTES = 48,
};

enum { TYPE_HAS_INLINE_VALUES = 1 << 2, TYPE_MANAGES_DICT = 1 << 4 };

/* Those that differ. A frame's are not moved by the header. */
static const struct object_layout {
    uint16_t frame_globals, frame_top, frame_locals, coroutine_frame, function_name, tuple_items, type_keys;
} layouts[] = {
    {48, 72, 360, 16, 64, 24, 0},  {48, 80, 352, 16, 32, 24, 0},  {8, 64, 72, 80, 32, 24, 872},
    {24, 64, 72, 72, 32, 24, 880}, {24, 64, 72, 72, 32, 24, 880}, {24, 64, 80, 72, 32, 32, 880},
    {24, 64, 80, 72, 32, 32, 888},
};

static const struct object_layout *layout_of(const struct python *python)
{
    return &layouts[python->layout.minor - 9];
}

static int64_t longer_header(const struct python *python)
{
    return python->is_free_threaded ? 16 : 0;
}

uint64_t python_word(const struct python *python, uint64_t address, int64_t offset)
{
    uint64_t word;
    return address && python->read(python->context, address + offset, &word, sizeof word) ? word : 0;
}

uint64_t python_field(const struct python *python, uint64_t object, int64_t offset)
{
    return python_word(python, object, offset + longer_header(python));
}

struct python_name python_type_name(const struct python *python, uint64_t object)
{
    struct python_name name = {0};
    uint64_t text = python_field(python, python_type_of_living(python, object), TYPE_NAME);
    if (!text || !python->read(python->context, text, name.text, sizeof name.text - 1))
        name.text[0] = '\0';
    return name;
}

bool python_is_a(const struct python *python, uint64_t object, const char *type)
{
    return strcmp(python_type_name(python, object).text, type) == 0;
}

static struct python_name text_of(const struct python *python, uint64_t string)
{
    struct python_name name;
    if (!python_read_string(python, string, name.text, sizeof name.text))
        name.text[0] = '\0';
    return name;
}

struct python_name python_function_name(const struct python *python, uint64_t function)
{
    function = python_is_a(python, function, "method") ? python_field(python, function, OBJECT_FIRST) : function;
    function = python_is_a(python, function, "function") ? function : 0;
    return text_of(python, python_field(python, function, layout_of(python)->function_name));
}

uint64_t python_function_code(const struct python *python, uint64_t function)
{
    int64_t offset = python->layout.minor < 10 ? OBJECT_FIRST : FUNCTION_CODE;
    return python_is_a(python, function, "function") ? python_field(python, function, offset) : 0;
}

uint64_t python_tuple_item(const struct python *python, uint64_t tuple, int64_t index)
{
    bool is_there = index < (int64_t)python_field(python, tuple, OBJECT_FIRST);
    return is_there ? python_field(python, tuple, layout_of(python)->tuple_items + 8 * index) : 0;
}

/* The instances of a class share their keys, and each has only its values. */
struct table {
    uint64_t first_key, count, values;
    int64_t stride;
};

static struct table table_of(const struct python *python, uint64_t keys, uint64_t values)
{
    uint64_t sizes = python_word(python, keys, 8);
    values += values && python->layout.minor >= 13 ? 8 : 0;
    if (python->layout.minor < 11) {
        uint64_t index_bytes = sizes <= UINT8_MAX ? 1 : sizes <= UINT16_MAX ? 2 : 4;
        return (struct table){keys + 40 + sizes * index_bytes + 8, python_word(python, keys, 32), values, 24};
    }
    int64_t hash_bytes = sizes >> 16 & 0xff ? 0 : 8;
    return (struct table){keys + 32 + (UINT64_C(1) << (sizes >> 8 & 63)) + hash_bytes, python_word(python, keys, 24),
                          values, 16 + hash_bytes};
}

static struct table table_of_dict(const struct python *python, uint64_t dict)
{
    return table_of(python, python_field(python, dict, DICT_KEYS), python_field(python, dict, DICT_VALUES));
}

static uint64_t value_in(const struct python *python, const struct table *table, uint64_t index)
{
    return table->values ? python_word(python, table->values + 8 * index, 0)
                         : python_word(python, table->first_key + table->stride * index, 8);
}

static bool has_name_at(const struct python *python, const struct table *table, uint64_t index, const char *name)
{
    return index < table->count &&
           strcmp(text_of(python, python_word(python, table->first_key + table->stride * index, 0)).text, name) == 0;
}

static uint64_t find_in(struct python_objects *objects, struct table table, const char *name)
{
    const struct python *python = objects->python;
    if (objects->hints.count >= MOST_HINTS)
        map_free(&objects->hints);
    uint32_t *hint = map_add(&objects->hints, hash_bytes(name, strlen(name), table.first_key), sizeof *hint);
    for (uint32_t next = 0; !has_name_at(python, &table, *hint, name); *hint = next++) {
        if (next >= MIN(table.count, objects->most_keys ?: MOST_KEYS_SEARCHED))
            return 0;
    }
    return value_in(python, &table, *hint);
}

uint64_t python_dict_length(const struct python *python, uint64_t dict)
{
    return table_of_dict(python, dict).count;
}

uint64_t python_dict_value(const struct python *python, uint64_t dict, uint64_t index)
{
    struct table table = table_of_dict(python, dict);
    return index < table.count ? value_in(python, &table, index) : 0;
}

uint64_t python_dict_find(struct python_objects *objects, uint64_t dict, const char *name)
{
    return find_in(objects, table_of_dict(objects->python, dict), name);
}

/* From 3.11 an instance has no dictionary until one is asked for, and each version keeps its values elsewhere. */
static struct table attributes_of(const struct python *python, uint64_t object)
{
    unsigned minor = python->layout.minor;
    uint64_t type = python_type_of_living(python, object), flags = python_field(python, type, TYPE_FLAGS);
    if (minor < 11 || !(flags & TYPE_MANAGES_DICT)) {
        int64_t offset = (int64_t)python_field(python, type, TYPE_DICT_OFFSET);
        return table_of_dict(python, offset > 0 ? python_word(python, object, offset) : 0);
    }
    uint64_t dict = python_word(python, object, python->is_free_threaded ? -8 : -24), values = 0;
    if (minor == 11 && !dict)
        values = python_word(python, object, -32);
    else if (minor == 12 && dict & 1)
        values = dict + 1;
    else if (minor >= 13 && !dict && flags & TYPE_HAS_INLINE_VALUES)
        values = object + python_field(python, type, TYPE_BASIC_SIZE);
    return values ? table_of(python, python_field(python, type, layout_of(python)->type_keys), values)
                  : table_of_dict(python, dict);
}

uint64_t python_attribute(struct python_objects *objects, uint64_t object, const char *name)
{
    uint64_t value = find_in(objects, attributes_of(objects->python, object), name);
    return python_is_a(objects->python, value, "NoneType") ? 0 : value;
}

/* The interpreter keeps that dictionary elsewhere in each version. The importer of built-in modules is a class in
 * Python, whose functions see it in all. */
uint64_t python_find_module(struct python_objects *objects, uint64_t globals, const char *name)
{
    const struct python *python = objects->python;
    uint64_t builtins = python_dict_find(objects, globals, "__builtins__");
    uint64_t importer =
        (python_is_a(python, builtins, "dict") ? python_dict_find : python_attribute)(objects, builtins, "__loader__");
    uint64_t function = python_field(python, python_attribute(objects, importer, "find_spec"), OBJECT_FIRST);
    uint64_t its_globals = python_field(python, function, python->layout.minor < 10 ? OBJECT_FIRST + 8 : OBJECT_FIRST);
    uint64_t modules = python_attribute(objects, python_dict_find(objects, its_globals, "sys"), "modules");
    return python_dict_find(objects, modules, name);
}

void python_list_set(const struct python *python, uint64_t set, size_t most_slots, object_list *keys)
{
    struct {
        uint64_t key;
        int64_t hash; /* -1 where one was removed */
    } slots[512];
    uint64_t table = python_is_a(python, set, "set") ? python_field(python, set, SET_TABLE) : 0;
    size_t count = MIN(python_field(python, set, SET_MASK) + 1, most_slots);
    for (size_t done = 0, part; table && done < count; done += part) {
        part = MIN(count - done, COUNT_OF(slots));
        if (remote_read_once(((const struct remote *)python->context)->tid, table + done * sizeof *slots, slots,
                             part * sizeof *slots))
            return;
        for (size_t index = 0; index < part; index++) {
            if (slots[index].key && slots[index].hash != -1)
                *array_push(keys) = slots[index].key;
        }
    }
}

uint64_t python_frame_globals(const struct python *python, uint64_t frame)
{
    return python_word(python, frame, layout_of(python)->frame_globals);
}

static uint64_t untagged(uint64_t reference)
{
    return reference & ~UINT64_C(3);
}

uint64_t python_frame_local(const struct python *python, uint64_t frame, int64_t index)
{
    return untagged(python_word(python, frame, layout_of(python)->frame_locals + 8 * index));
}

int64_t python_frame_room(const struct python *python, uint64_t frame, uint64_t next)
{
    return ((int64_t)(next - frame) - layout_of(python)->frame_locals) / 8;
}

/* It is on top of the frame's stack of values. */
static uint64_t awaited_by(const struct python *python, uint64_t frame)
{
    enum { OLD_VALUE_STACK = 64 };
    uint64_t top = python_word(python, frame, layout_of(python)->frame_top);
    int64_t depth = (int32_t)top;
    switch (python->layout.minor) {
    case 10:
        return python_word(python, python_word(python, frame, OLD_VALUE_STACK), 8 * (depth - 1));
    case 11 ... 13:
        return python_frame_local(python, frame, depth - 1);
    default: /* from 3.15 an index lies above it */
        return untagged(python_word(python, top, python->layout.minor < 15 ? -8 : -16));
    }
}

size_t python_walk_awaits(const struct python *python, uint64_t coroutine, struct python_frame *frames, size_t most)
{
    size_t count = 0;
    for (size_t steps = 2 * most; count < most && steps; steps--) {
        struct python_name type = python_type_name(python, coroutine);
        if (!strcmp(type.text, "async_generator_asend") || !strcmp(type.text, "async_generator_athrow") ||
            !strcmp(type.text, "coroutine_wrapper") || !strcmp(type.text, "anext_awaitable")) {
            coroutine = python_field(python, coroutine, OBJECT_FIRST);
            continue;
        }
        if (strcmp(type.text, "coroutine") != 0 && strcmp(type.text, "generator") != 0 &&
            strcmp(type.text, "async_generator") != 0)
            break;
        uint64_t frame = coroutine + layout_of(python)->coroutine_frame + longer_header(python);
        frame = python->layout.minor < 11 ? python_word(python, frame, 0) : frame;
        if (!python_read_frame(python, frame, &frames[count]))
            break;
        count++;
        coroutine = awaited_by(python, frame);
    }
    return count;
}

struct instructions python_instructions(const struct python *python, const struct python_frame *frame)
{
    uint64_t code = frame->code;
    const struct python_layout *layout = &python->layout;
    if (layout->minor >= 11)
        return (struct instructions){python_bytecode_start(python, frame),
                                     2 * python_field(python, code, OBJECT_FIRST)};
    uint64_t bytes = python_word(python, code, OLD_CODE_BYTES);
    return (struct instructions){bytes + layout->bytes_text, python_word(python, bytes, layout->bytes_size)};
}

uint64_t python_code_around(const struct python *python, uint64_t code_type, uint64_t address)
{
    uint64_t last = (address - python->layout.code_instructions) & ~UINT64_C(7), type;
    if (python->layout.minor < 11 || address % 2 || address < MIB)
        return 0;
    for (uint64_t code = last; last - code < LONGEST_CODE_SEARCHED; code -= 8) {
        if (!python->read(python->context, code + OBJECT_TYPE + longer_header(python), &type, sizeof type))
            break;
        if (type == code_type) {
            struct instructions instructions = python_instructions(python, &(struct python_frame){.code = code});
            return address - instructions.start <= instructions.size ? code : 0;
        }
    }
    return 0;
}

int64_t python_read_seconds(const struct python *python, uint64_t number, double most)
{
    uint64_t bits = python_is_a(python, number, "float") ? python_field(python, number, PYTHON_FLOAT_VALUE) : 0;
    double seconds;
    memcpy(&seconds, &bits, sizeof seconds);
    if (python_is_a(python, number, "int"))
        seconds = (uint32_t)python_field(python, number, PYTHON_INTEGER_DIGIT);
    return seconds > 0 && seconds < most ? (int64_t)(seconds * NS_PER_SECOND) : 0;
}
