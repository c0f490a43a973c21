/* Reads the objects of a running CPython. Any of them may change or be freed meanwhile, so what these return is only a
 * lead: it is checked before it is believed, and no text that they read is shown. Each takes 0 for an object, and gives
 * 0 for what it cannot read. */
#pragma once

#include "core/containers.h"
#include "core/python.h"

#define PYTHON_NAME_BYTES 48

enum { PYTHON_FLOAT_VALUE = 16, PYTHON_INTEGER_DIGIT = 24 };

struct python_name {
    char text[PYTHON_NAME_BYTES];
};

struct python_objects {
    const struct python *python;
    struct map hints;   /* where a name was last found among a dictionary's keys */
    uint32_t most_keys; /* that are searched for a name; 0 for a few hundred */
};

typedef ARRAY(uint64_t) object_list;

uint64_t python_word(const struct python *python, uint64_t address, int64_t offset);
/* The offset is as in a build with the GIL. Without it, an object's header is longer. */
uint64_t python_field(const struct python *python, uint64_t object, int64_t offset);
/* Empty for an object that has been freed. */
struct python_name python_type_name(const struct python *python, uint64_t object);
bool python_is_a(const struct python *python, uint64_t object, const char *type);
/* Also takes a bound method. */
struct python_name python_function_name(const struct python *python, uint64_t function);
uint64_t python_function_code(const struct python *python, uint64_t function);
/* Of an int or a float, in nanoseconds; 0 unless it is a likely number of seconds. */
int64_t python_read_seconds(const struct python *python, uint64_t number, double most);
uint64_t python_tuple_item(const struct python *python, uint64_t tuple, int64_t index);

uint64_t python_dict_length(const struct python *python, uint64_t dict); /* deleted items included */
uint64_t python_dict_value(const struct python *python, uint64_t dict, uint64_t index);
uint64_t python_dict_find(struct python_objects *objects, uint64_t dict, const char *name);
/* Of an instance or a module. Gives 0 for None too. */
uint64_t python_attribute(struct python_objects *objects, uint64_t object, const char *name);
/* From sys.modules, which the globals of any frame lead to. */
uint64_t python_find_module(struct python_objects *objects, uint64_t globals, const char *name);
/* Adds the keys in up to `most_slots` of the set's table. */
void python_list_set(const struct python *python, uint64_t set, size_t most_slots, object_list *keys);

uint64_t python_frame_globals(const struct python *python, uint64_t frame);
/* Arguments come first. */
uint64_t python_frame_local(const struct python *python, uint64_t frame, int64_t index);
/* How many locals and values fit before the next frame, if that lies just after it. */
int64_t python_frame_room(const struct python *python, uint64_t frame, uint64_t next);
/* The frames of a suspended coroutine and of all that it awaits, outermost first. */
size_t python_walk_awaits(const struct python *python, uint64_t coroutine, struct python_frame *frames, size_t most);

struct instructions {
    uint64_t start, size;
};

struct instructions python_instructions(const struct python *python, const struct python_frame *frame);
/* The code object whose instructions hold the address. Before 3.11 they lie apart from it, and this gives 0. */
uint64_t python_code_around(const struct python *python, uint64_t code_type, uint64_t address);
