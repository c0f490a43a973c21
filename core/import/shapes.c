/* With record_shapes, an operator's event has lists with an item for each argument. */
#include "core/import/shapes.h"

#include "core/operator_inputs.h"

static const struct value *next_item(const struct value *list, const struct value *item)
{
    const struct value *next = item ? item + item->span : list ? list + 1 : NULL;
    return next && next < list + list->span ? next : NULL;
}

static void read_sizes(struct input *input, const struct value *sizes)
{
    value_each (size, sizes) {
        if (input->count == INPUT_MAX_NUMBERS || size->type == VALUE_ARRAY) {
            input->type = INPUT_OTHER;
            return;
        }
        input->numbers[input->count++] = value_count(size);
    }
}

/* From "[2, 2]", "1" or "[False, True]". Fractions are of no use. */
static void read_numbers(struct input *input, const char *text)
{
    if (!*text || strpbrk(text, ".-"))
        return;
    input->type = INPUT_NUMBERS;
    for (; *(text += strspn(text, "[], ")) && input->count < INPUT_MAX_NUMBERS; text += strcspn(text, "],"))
        input->numbers[input->count++] = *text == 'T' ? 1 : strtoull(text, NULL, 10);
}

bool import_operator_inputs(const struct event *event, char *text)
{
    const struct value *types = value_member(event->arguments, "Input type");
    if (!types || strncmp(event->name, "aten::", strlen("aten::")) != 0)
        return false;
    const struct value *all_sizes = value_member(event->arguments, "Input Dims"), *sizes = NULL, *number = NULL;
    const struct value *numbers =
        inputs_include_numbers(event->name) ? value_member(event->arguments, "Concrete Inputs") : NULL;
    struct inputs inputs;
    inputs.count = 0;
    value_each (type, types) {
        if (inputs.count == INPUTS_MAX || !(sizes = next_item(all_sizes, sizes)))
            break;
        number = next_item(numbers, number);
        numbers = number ? numbers : NULL;
        struct input *input = &inputs.items[inputs.count++];
        input->type = input_type_in_kineto(value_text(type));
        input->count = 0;
        if (input->type != INPUT_OTHER)
            read_sizes(input, sizes);
        else
            read_numbers(input, value_text(number));
    }
    return inputs_write(&inputs, text);
}
