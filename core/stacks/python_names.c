#include "core/stacks/python_names.h"

#include "core/format/store_names.h"
#include "core/meanings.h"
#include "core/samples.h"
#include "core/stacks/remote.h"

#include <limits.h>
#include <string.h>

#define MOST_KEPT 100000
#define NAME_BYTES 512
/* A successor can match a code object in every field, and differ only in its name's text. That is read again once this
 * share of the object's age has passed, and at every look if its address has been used twice. */
#define RECHECK_DIVISOR 16
#define LONGEST_TRUST_NS (100 * NS_PER_MS)

/* In the order in which they are read. */
enum { PART_CODE, PART_NAME, PART_FILE, PART_CODE_AGAIN, PARTS };

struct known_code {
    const struct function *function; /* NULL if none is known */
    struct python_code fields;
    struct iovec parts[PARTS];
    int64_t found_ns, checked_ns;
    bool is_reused;
};

struct reading {
    struct python_code fields;
    uint64_t type;
    char name[NAME_BYTES], file[PATH_MAX];
};

struct copy {
    const struct iovec *parts;
    size_t first_part;
    uint8_t bytes[2 * (PYTHON_CODE_MAX_BYTES + PYTHON_STRING_MAX_BYTES)];
};

static bool read_from_copy(void *context, uint64_t address, void *into, size_t size)
{
    const struct copy *copy = context;
    for (size_t index = 0, start = 0; index < PARTS; start += copy->parts[index++].iov_len) {
        uint64_t along = address - (uintptr_t)copy->parts[index].iov_base, length = copy->parts[index].iov_len;
        if (index >= copy->first_part && along < length && size <= length - along) {
            memcpy(into, copy->bytes + start + along, size);
            return true;
        }
    }
    return false;
}

/* In one system call. A code object owns its names, so they live as long as it does. */
static bool read_at_once(const struct python *python, const struct iovec parts[PARTS], struct reading *reading)
{
    struct copy copy;
    struct python copied = *python;
    struct python_code later;
    uint64_t code = (uintptr_t)parts[PART_CODE].iov_base;
    size_t size = 0;
    for (size_t index = 0; index < PARTS; index++)
        size += parts[index].iov_len;
    copied.read = read_from_copy;
    copied.context = &copy;
    copy.parts = parts;
    copy.first_part = PART_CODE;
    if (remote_read_parts(((const struct remote *)python->context)->tid, parts, PARTS, copy.bytes) != size ||
        !(reading->type = python_type_of_living(&copied, code)) || !python_read_code(&copied, code, &reading->fields) ||
        !python_read_string(&copied, reading->fields.name, reading->name, sizeof reading->name) ||
        !python_read_string(&copied, reading->fields.file, reading->file, sizeof reading->file))
        return false;
    copy.first_part = PART_CODE_AGAIN;
    return python_type_of_living(&copied, code) == reading->type && python_read_code(&copied, code, &later) &&
           memcmp(&later, &reading->fields, sizeof later) == 0;
}

static bool reads_as(const struct python *python, const struct known_code *known, const char *name, const char *file)
{
    struct reading reading;
    return read_at_once(python, known->parts, &reading) &&
           memcmp(&reading.fields, &known->fields, sizeof known->fields) == 0 && strcmp(reading.name, name) == 0 &&
           strcmp(reading.file, file) == 0;
}

/* Two readings must agree, since the sampler may lose its CPU in the middle of one. */
static const struct function *find_function(struct python_names *names, const struct python *python,
                                            struct function_table *functions, uint64_t code, struct known_code *known)
{
    struct python_code *fields = &known->fields;
    struct reading reading;
    if (!python_read_code(python, code, fields))
        return NULL;
    known->parts[PART_CODE] = known->parts[PART_CODE_AGAIN] = remote_part(code, python_code_size(python));
    known->parts[PART_NAME] = remote_part(fields->name, python_string_size(python, fields->name));
    known->parts[PART_FILE] = remote_part(fields->file, python_string_size(python, fields->file));
    if (!read_at_once(python, known->parts, &reading) || !reads_as(python, known, reading.name, reading.file) ||
        (reading.type != names->code_type && !python_type_is_code(python, reading.type)))
        return NULL;
    names->code_type = reading.type;
    uint32_t flags = FUNCTION_IS_PYTHON | (name_means(reading.file, MEANS_PYTHON_STANDARD) ? FUNCTION_IS_SYSTEM : 0);
    return function_table_add(functions,
                              (struct function){reading.name, NULL, reading.file, fields->first_line, .flags = flags});
}

static bool is_still_there(const struct python *python, uint64_t code, struct known_code *known, enum code_doubt doubt,
                           int64_t now_ns)
{
    int64_t trust_ns = MIN((now_ns - known->found_ns) / RECHECK_DIVISOR, LONGEST_TRUST_NS);
    if (doubt == CODE_IS_INNERMOST || known->is_reused || now_ns - known->checked_ns > trust_ns) {
        known->checked_ns = now_ns;
        return reads_as(python, known, known->function->name, known->function->file ?: "");
    }
    struct python_code fields;
    return doubt == CODE_IS_UNMOVED ||
           (python_read_code(python, code, &fields) && memcmp(&fields, &known->fields, sizeof fields) == 0);
}

static uint32_t line_at(struct python_names *names, const struct python *python, const struct known_code *known,
                        int32_t offset)
{
    uint64_t parts[] = {known->function->key, known->fields.lines, offset}, key = hash_bytes(parts, sizeof parts, 0);
    const uint32_t *line = map_find(&names->lines, key);
    if (line)
        return *line;
    if (names->lines.count >= MOST_KEPT)
        map_free(&names->lines);
    return *(uint32_t *)map_add(&names->lines, key, sizeof *line) = python_line(python, &known->fields, offset);
}

bool python_names_describe(struct python_names *names, const struct python *python, struct function_table *functions,
                           const struct python_frame *frame, enum code_doubt doubt, int64_t now_ns, struct call *call)
{
    if (names->codes.count >= MOST_KEPT)
        map_free(&names->codes);
    struct known_code *known = map_add(&names->codes, frame->code, sizeof *known);
    if (!known->function || !is_still_there(python, frame->code, known, doubt, now_ns)) {
        /* The modules and classes of imports leave many addresses to functions that last, so fields that differ do not
         * count as reuse: those are noticed anyway. */
        struct known_code old = *known;
        known->function = find_function(names, python, functions, frame->code, known);
        known->is_reused |= old.function && old.function != known->function &&
                            memcmp(&old.fields, &known->fields, sizeof old.fields) == 0;
        known->found_ns = known->checked_ns = now_ns;
    }
    struct function unknown = {"(unknown)", .flags = FUNCTION_IS_PYTHON | FUNCTION_IS_UNNAMED};
    *call = known->function ? (struct call){known->function, .line = line_at(names, python, known, frame->offset)}
                            : (struct call){.function = function_table_add(functions, unknown)};
    call->is_entry = frame->is_entry;
    return known->function;
}

void python_names_free(struct python_names *names)
{
    map_free(&names->codes);
    map_free(&names->lines);
}
