/* An operator's arguments, read from PyTorch's objects as the headers of each release lay them out. Its own accessors
 * would throw, or call into Python, for some kinds of tensor. test/real/test_auto_torch.py checks the result. */
#include "preload/auto/shapes.h"

#include "core/log.h"
#include "core/operator_inputs.h"
#include "core/write/names.h"

#include <string.h>

#define FIRST_MINOR 7 /* earlier wheels have C++'s old strings, which move the inputs */
#define FIRST_WITH_UNSIGNED_TAG 9
#define FIRST_WITH_SHORT_PYTHON_SLOT 13
#define INLINE_SIZES 5

/* c10::IValue */
struct boxed {
    union {
        const void *object;
        int64_t number;
        bool truth;
    };
    uint32_t tag;
};

/* The ends of these, from the member that is named first. */
struct operation_inputs { /* at::RecordFunction::inputs_ */
    const struct boxed *items;
    size_t count;
};

struct list_items { /* c10::detail::ListImpl::list */
    const struct boxed *begin, *end;
};

struct tensor_sizes { /* c10::TensorImpl::sizes_and_strides_ */
    size_t count;
    union {
        const int64_t *elsewhere;
        int64_t sizes_and_strides[2 * INLINE_SIZES];
    };
    int64_t storage_offset, elements;
    uint16_t type;
};

enum { INPUTS_AT = 208, LIST_ITEMS_AT = 16, EXTRA_METADATA_AT = 32 };
enum { TAG_TENSOR = 1, TAG_INTEGER = 5 };

static unsigned sizes_at, tag_truth, tag_list;

bool shapes_start(long minor)
{
    if (minor < FIRST_MINOR)
        log_warn("PyTorch 2.%ld gives zones but no shapes, which need 2.%d or later", minor, FIRST_MINOR);
    sizes_at = minor < FIRST_WITH_SHORT_PYTHON_SLOT ? 64 : 56;
    tag_truth = minor < FIRST_WITH_UNSIGNED_TAG ? 9 : 10;
    tag_list = tag_truth + 4;
    return minor >= FIRST_MINOR;
}

/* A tensor that is being compiled keeps its symbolic sizes among extra metadata. */
static void read_tensor(struct input *input, const char *tensor)
{
    const struct tensor_sizes *shape = (const void *)(tensor + sizes_at);
    if (*(const void *const *)(tensor + EXTRA_METADATA_AT) || shape->count > INPUT_MAX_NUMBERS)
        return;
    const int64_t *sizes = shape->count > INLINE_SIZES ? shape->elsewhere : shape->sizes_and_strides;
    uint64_t elements = 1;
    for (input->count = 0; input->count < shape->count; input->count++)
        elements *= input->numbers[input->count] = sizes[input->count];
    if (elements == (uint64_t)shape->elements && shape->type < INPUT_NUMBERS)
        input->type = shape->type;
}

static void read_numbers(struct input *input, const struct boxed *argument)
{
    struct list_items list = {argument, argument + 1};
    if (argument->tag == tag_list)
        list = *(const struct list_items *)((const char *)argument->object + LIST_ITEMS_AT);
    input->count = 0;
    for (const struct boxed *item = list.begin; item < list.end && input->count < INPUT_MAX_NUMBERS; item++) {
        if (item->tag != tag_truth && (item->tag != TAG_INTEGER || item->number < 0))
            return;
        input->numbers[input->count++] = item->tag == tag_truth ? item->truth : item->number;
    }
    input->type = INPUT_NUMBERS;
}

name_id shapes_of(const void *operation, const char *name)
{
    const struct operation_inputs *arguments = (const void *)((const char *)operation + INPUTS_AT);
    if (strncmp(name, "aten::", strlen("aten::")) != 0)
        return 0;
    struct inputs inputs;
    inputs.count = MIN(arguments->count, INPUTS_MAX);
    bool wants_numbers = inputs.count > 3 && inputs_include_numbers(name);
    for (size_t index = 0; index < inputs.count; index++) {
        inputs.items[index].type = INPUT_OTHER;
        if (arguments->items[index].tag == TAG_TENSOR)
            read_tensor(&inputs.items[index], arguments->items[index].object);
        else if (wants_numbers)
            read_numbers(&inputs.items[index], &arguments->items[index]);
    }
    char text[INPUTS_TEXT_SIZE];
    return inputs_write(&inputs, text) ? name_of_value(text) : 0;
}
