#include "core/operator_inputs.h"

#include <stdlib.h>
#include <string.h>

static const struct tensor_type {
    char name[16], in_kineto[24];
    uint8_t bytes;
} types[] = {
    {"uint8", "unsigned char", 1},
    {"int8", "signed char", 1},
    {"int16", "short", 2},
    {"int32", "int", 4},
    {"int64", "long", 8},
    [INPUT_FLOAT16] = {"float16", "c10::Half", 2},
    [INPUT_FLOAT32] = {"float32", "float", 4},
    {"float64", "double", 8},
    [9] = {"complex64", "c10::complex<float>", 8},
    {"complex128", "c10::complex<double>", 16},
    {"bool", "bool", 1},
    [INPUT_BFLOAT16] = {"bfloat16", "c10::BFloat16", 2},
    [23] = {"float8_e5m2", "c10::Float8_e5m2", 1},
    {"float8_e4m3fn", "c10::Float8_e4m3fn", 1},
    {"float8_e5m2fnuz", "c10::Float8_e5m2fnuz", 1},
    {"float8_e4m3fnuz", "c10::Float8_e4m3fnuz", 1},
};

enum input_type input_type_in_kineto(const char *name)
{
    size_t length = strlen(name), suffix = strlen(" int"); /* as GCC spells "long" and "short" */
    length -= length > suffix && strcmp(name + length - suffix, " int") == 0 ? suffix : 0;
    for (size_t type = 0; length && type < COUNT_OF(types); type++) {
        if (*name == *types[type].in_kineto && !strncmp(name, types[type].in_kineto, length) &&
            !types[type].in_kineto[length])
            return type;
    }
    return INPUT_OTHER;
}

const char *input_type_name(enum input_type type)
{
    return type < COUNT_OF(types) ? types[type].name : "";
}

unsigned input_type_bytes(enum input_type type)
{
    return type < COUNT_OF(types) ? types[type].bytes : 0;
}

bool inputs_include_numbers(const char *operator_name)
{
    return strstr(operator_name, "convolution") || strstr(operator_name, "attention");
}

static char *put_number(char *next, uint64_t number)
{
    if (number >= 10)
        next = put_number(next, number / 10);
    *next = (char)('0' + number % 10);
    return next + 1;
}

bool inputs_write(const struct inputs *inputs, char text[INPUTS_TEXT_SIZE])
{
    char *next = text, *end = text;
    bool has_tensor = false;
    for (const struct input *input = inputs->items; input < inputs->items + inputs->count; input++) {
        const char *type = input_type_name(input->type);
        has_tensor |= *type;
        if (!*type && input->type != INPUT_NUMBERS) {
            next = stpcpy(next, "- ");
            continue;
        }
        next = stpcpy(next, type);
        *next++ = '[';
        for (int index = 0; index < input->count; index++) {
            if (index)
                *next++ = ',';
            next = put_number(next, input->numbers[index]);
        }
        *next++ = ']';
        end = next;
        *next++ = ' ';
    }
    *end = '\0';
    return has_tensor;
}

static enum input_type type_named(const char *name, size_t length)
{
    for (size_t type = 0; length && type < COUNT_OF(types); type++) {
        if (!strncmp(name, types[type].name, length) && !types[type].name[length])
            return type;
    }
    return length ? INPUT_OTHER : INPUT_NUMBERS;
}

void inputs_read(struct inputs *inputs, const char *text)
{
    *inputs = (struct inputs){0};
    for (struct input *input = inputs->items; input < inputs->items + INPUTS_MAX; input++) {
        size_t length = strcspn(text, "[ ");
        inputs->count += *text != '\0';
        input->type = text[length] == '[' ? type_named(text, length) : INPUT_OTHER;
        char *next = (char *)text + length;
        while ((*next == '[' || *next == ',') && next[1] >= '0' && next[1] <= '9' && input->count < INPUT_MAX_NUMBERS)
            input->numbers[input->count++] = strtoull(next + 1, &next, 10);
        text = next + strcspn(next, " ");
        text += *text == ' ';
    }
}
