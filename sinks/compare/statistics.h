/* The few statistics that the gate needs. Functions that take values sort them. */
#pragma once

#include "core/containers.h"

typedef ARRAY(double) numbers;

/* Unless it is NaN. */
void numbers_add(numbers *values, double value);

/* The value nearest to the quantile, which runs from 0 to 1; the lower of two that are as near. NaN if empty. */
double numbers_quantile(numbers *values, double quantile);

/* NaN for fewer than two. */
double numbers_deviation(const numbers *values);

struct estimate {
    double value, margin;
};

/* The mean without the least and the greatest fifth, and the margin by which it exceeds the true one with the given
 * probability (Tukey and McLaughlin's trimmed t). It takes at least five values. */
struct estimate numbers_trimmed_mean(numbers *values, double probability);
