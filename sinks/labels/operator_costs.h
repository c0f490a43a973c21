/* The work that one call of an operator must do, from its inputs. */
#pragma once

#include "core/operator_inputs.h"
#include "sinks/labels/kernel_classes.h"

struct operator_cost {
    double flops; /* two for each multiply-add; NaN unless it is a product, a convolution or attention */
    double bytes; /* with each tensor read or written once; NaN if that is not known */
    enum input_type type;
};

/* Of the operators that wrap each other, as conv2d, convolution and cudnn_convolution do, this holds for one. */
bool operator_has_flops(const char *name);
enum alignment { MAY_BE_ALIGNED, IS_ALIGNED, IS_UNALIGNED };

/* Whether the rows of a half-precision product's matrices suit the tensor cores, as far as its shapes show. */
enum alignment operator_alignment(const char *name, const struct inputs *inputs);
/* Of such a product, by the inputs as a report has them: a width that is worth padding, or 0. */
double operator_odd_side(const char *name, const char *inputs_text);
/* For any other operator, the class of its kernels says which tensors it moves. */
struct operator_cost operator_cost(const char *name, const struct inputs *inputs, enum kernel_class class);
