/* The arguments of one of PyTorch's operators, and the text that holds them as its zone's payload:
 *
 *     float32[8,3,224,224] float32[64,3,7,7] - [2,2] [3,3] [1,1] [0]
 *
 * Those are two tensors, an argument that is not kept, three lists and False. */
#pragma once

#include "core/base.h"

#define INPUTS_KEY "inputs" /* in a trace */
#define INPUTS_MAX 16
#define INPUT_MAX_NUMBERS 8
#define INPUTS_TEXT_SIZE (INPUTS_MAX * (16 + 21 * INPUT_MAX_NUMBERS))

/* A tensor's is its c10::ScalarType. */
enum input_type { INPUT_FLOAT16 = 5, INPUT_FLOAT32 = 6, INPUT_BFLOAT16 = 15, INPUT_NUMBERS = 254, INPUT_OTHER };

struct input {
    uint8_t type, count;
    uint64_t numbers[INPUT_MAX_NUMBERS]; /* a tensor's sizes */
};

struct inputs {
    size_t count;
    struct input items[INPUTS_MAX];
};

/* INPUT_OTHER unless it is how PyTorch's profiler spells a tensor's type. */
enum input_type input_type_in_kineto(const char *name);
/* As in Python, "bfloat16"; empty for what is no tensor, or has a type that is not known. */
const char *input_type_name(enum input_type type);
unsigned input_type_bytes(enum input_type type);

/* Whether an operator's arguments other than tensors are kept. Most are the program's data, and change its work little.
 */
bool inputs_include_numbers(const char *operator_name);
/* Returns false if there is no tensor among them. Allocates nothing. */
bool inputs_write(const struct inputs *inputs, char text[INPUTS_TEXT_SIZE]);
/* Takes any text. The items past the last are INPUT_OTHER. */
void inputs_read(struct inputs *inputs, const char *text);
