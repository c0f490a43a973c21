#include "sinks/labels/operator_costs.h"

#include <math.h>
#include <string.h>

#define SDPA "_scaled_dot_product_"
#define ALIGNED_WIDTH 8
#define LEAST_PADDED 64

enum formula { PRODUCT, CONVOLUTION, CONVOLUTION_BACKWARD, ATTENTION, ATTENTION_BACKWARD };

static const struct known_operator {
    char name[52];
    uint8_t formula;
    uint8_t first;     /* the argument with the left matrix, the image or the queries */
    uint8_t causal_at; /* the argument is_causal */
} known_operators[] = {
    {"mm", .formula = PRODUCT},
    {"bmm", .formula = PRODUCT},
    {"_scaled_mm", .formula = PRODUCT},
    {"_int_mm", .formula = PRODUCT},
    {"addmm", PRODUCT, .first = 1},
    {"_addmm_activation", PRODUCT, .first = 1},
    {"baddbmm", PRODUCT, .first = 1},
    {"convolution", .formula = CONVOLUTION},
    {"convolution_backward", CONVOLUTION_BACKWARD, .first = 1},
    {SDPA "flash_attention", ATTENTION, 0, 4},
    {SDPA "efficient_attention", ATTENTION, 0, 6},
    {SDPA "cudnn_attention", ATTENTION, 0, 6},
    {SDPA "flash_attention_backward", ATTENTION_BACKWARD, 1, 11},
    {SDPA "efficient_attention_backward", ATTENTION_BACKWARD, 1, 11},
    {SDPA "cudnn_attention_backward", ATTENTION_BACKWARD, 1, 14},
};

/* The places of convolution's arguments. Those of its backward pass come one later. */
enum { STRIDE = 3, PADDING, DILATION, TRANSPOSED, WANTED_GRADIENTS = 10 };

static const struct known_operator *find_known(const char *name)
{
    for (size_t index = 0; !strncmp(name, "aten::", strlen("aten::")) && index < COUNT_OF(known_operators); index++) {
        if (strcmp(name + strlen("aten::"), known_operators[index].name) == 0)
            return &known_operators[index];
    }
    return NULL;
}

bool operator_has_flops(const char *name)
{
    return find_known(name);
}

static double elements_of(const struct input *tensor)
{
    double elements = input_type_bytes(tensor->type) ? 1 : NAN;
    for (int axis = 0; axis < tensor->count; axis++)
        elements *= (double)tensor->numbers[axis];
    return elements;
}

static double bytes_of(const struct input *tensor)
{
    return input_type_bytes(tensor->type) ? elements_of(tensor) * input_type_bytes(tensor->type) : 0;
}

/* Counted from the last axis, which is 1. */
static double size_at(const struct input *tensor, int from_end)
{
    return from_end <= tensor->count ? (double)tensor->numbers[tensor->count - from_end] : NAN;
}

/* A list of one number stands for all axes. */
static double number_at(const struct input *list, int index)
{
    return list->type == INPUT_NUMBERS && list->count ? (double)list->numbers[MIN(index, list->count - 1)] : NAN;
}

/* What a formula gives: its multiply-adds, and the elements of its results. */
struct work {
    double products, results;
};

static struct work of_product(const struct input *left, const struct input *right)
{
    double products = elements_of(left) * size_at(right, 1);
    return (struct work){products, products / size_at(left, 1)};
}

/* The filter is applied once at each position of the output, or if it is transposed, of the input. */
static struct work of_convolution(const struct input *arguments)
{
    const struct input *image = &arguments[0], *filter = &arguments[1];
    bool is_transposed = number_at(&arguments[TRANSPOSED], 0) > 0;
    double inputs = image->count > 2 && image->count == filter->count ? (double)image->numbers[0] : NAN;
    double outputs = inputs;
    for (int axis = 0; axis + 2 < image->count; axis++) {
        double side = (double)image->numbers[axis + 2], stride = number_at(&arguments[STRIDE], axis);
        double reach = number_at(&arguments[DILATION], axis) * ((double)filter->numbers[axis + 2] - 1) + 1 -
                       2 * number_at(&arguments[PADDING], axis);
        inputs *= side;
        outputs *= is_transposed ? (side - 1) * stride + reach : floor((side - reach) / stride) + 1;
    }
    return (struct work){(is_transposed ? inputs : outputs) * elements_of(filter),
                         outputs * (double)filter->numbers[is_transposed]};
}

/* Each of the gradients of the image and of the filter takes as many products as the forward pass. */
static struct work of_convolution_backward(const struct input *arguments)
{
    const struct input *image = &arguments[1], *filter = &arguments[2], *wanted = &arguments[WANTED_GRADIENTS];
    const struct input *slid_over = number_at(&arguments[TRANSPOSED + 1], 0) > 0 ? image : &arguments[0];
    double each = slid_over->count > 2 ? elements_of(slid_over) / (double)slid_over->numbers[1] : NAN;
    return (struct work){each * elements_of(filter) * (number_at(wanted, 0) + number_at(wanted, 1)),
                         elements_of(image) * number_at(wanted, 0) + elements_of(filter) * number_at(wanted, 1)};
}

/* Forward there are two products. Backward there are five, since the scores are worked out again. */
static struct work of_attention(const struct known_operator *known, const struct input *arguments)
{
    const struct input *queries = &arguments[known->first], *keys = queries + 1, *values = queries + 2;
    double rows = elements_of(queries) / size_at(queries, 1), scores = rows * size_at(keys, 2);
    if (number_at(&arguments[known->causal_at], 0) > 0)
        scores /= 2;
    if (known->formula == ATTENTION)
        return (struct work){scores * (size_at(queries, 1) + size_at(values, 1)), rows * size_at(values, 1)};
    return (struct work){scores * (3 * size_at(queries, 1) + 2 * size_at(values, 1)),
                         elements_of(queries) + elements_of(keys) + elements_of(values)};
}

static struct work work_of(const struct known_operator *known, const struct input *arguments)
{
    switch (known->formula) {
    case PRODUCT:
        return of_product(&arguments[known->first], &arguments[known->first + 1]);
    case CONVOLUTION:
        return of_convolution(arguments);
    case CONVOLUTION_BACKWARD:
        return of_convolution_backward(arguments);
    default:
        return of_attention(known, arguments);
    }
}

static bool is_odd(double side)
{
    return !(side < 0x1p63) || (uint64_t)side % ALIGNED_WIDTH;
}

/* The left matrix of a product in half precision; NULL for any other call. */
static const struct input *left_matrix(const char *name, const struct inputs *inputs)
{
    const struct known_operator *known = find_known(name);
    const struct input *left = known && known->formula == PRODUCT ? &inputs->items[known->first] : NULL;
    return left && input_type_bytes(left->type) == 2 ? left : NULL;
}

/* The result's rows lie side by side. An input may be transposed, so it is unaligned for sure only if both its sides
 * are. A short side is not worth padding. */
enum alignment operator_alignment(const char *name, const struct inputs *inputs)
{
    const struct input *left = left_matrix(name, inputs);
    if (!left)
        return MAY_BE_ALIGNED;
    double rows = size_at(left, 2), inner = size_at(left, 1), columns = size_at(left + 1, 1);
    bool odd_rows = is_odd(rows), odd_inner = is_odd(inner), odd_columns = is_odd(columns);
    if ((odd_columns && columns >= LEAST_PADDED) || (odd_rows && odd_inner && fmin(rows, inner) >= LEAST_PADDED))
        return IS_UNALIGNED;
    return odd_rows || odd_inner || odd_columns ? MAY_BE_ALIGNED : IS_ALIGNED;
}

double operator_odd_side(const char *name, const char *inputs_text)
{
    struct inputs inputs;
    inputs_read(&inputs, inputs_text);
    const struct input *left = left_matrix(name, &inputs);
    for (int matrix = 1; left && matrix >= 0; matrix--) {
        double width = size_at(left + matrix, 1);
        if (is_odd(width) && width >= LEAST_PADDED)
            return width;
    }
    return 0;
}

struct operator_cost operator_cost(const char *name, const struct inputs *inputs, enum kernel_class class)
{
    const struct input *largest = inputs->items;
    double read = 0;
    for (const struct input *input = inputs->items; input < inputs->items + inputs->count; input++) {
        read += bytes_of(input);
        largest = bytes_of(input) > bytes_of(largest) ? input : largest;
    }
    const struct known_operator *known = find_known(name);
    if (known) {
        struct work work = work_of(known, inputs->items);
        enum input_type type = inputs->items[known->first].type;
        bool is_sound = isfinite(work.products) && work.products >= 0 && work.results >= 0;
        return (struct operator_cost){is_sound ? 2 * work.products : NAN,
                                      is_sound ? read + work.results * input_type_bytes(type) : NAN, type};
    }
    /* These only write their first argument. */
    bool result_is_input = !strcmp(name, "aten::copy_") || !strcmp(name, "aten::fill_");
    double written = result_is_input || class == KERNEL_REDUCTION ? 0 : bytes_of(largest);
    bool streams = class == KERNEL_ELEMENTWISE || class == KERNEL_COPY || class == KERNEL_NORMALIZATION ||
                   class == KERNEL_REDUCTION;
    return (struct operator_cost){NAN, streams ? read + written : NAN, largest->type};
}
