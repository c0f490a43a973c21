#include "sinks/compare/statistics.h"

#include <math.h>

#define BISECTIONS 50

void numbers_add(numbers *values, double value)
{
    if (!isnan(value))
        *array_push(values) = value;
}

static int compare_numbers(const void *left, const void *right)
{
    return COMPARE(*(const double *)left, *(const double *)right);
}

double numbers_quantile(numbers *values, double quantile)
{
    array_sort(values, compare_numbers);
    return values->count ? values->items[(size_t)ceil(quantile * (double)(values->count - 1) - 0.5)] : NAN;
}

double numbers_deviation(const numbers *values)
{
    double sum = 0, squares = 0, count = (double)values->count;
    array_each (value, values)
        sum += *value;
    array_each (value, values)
        squares += pow(*value - sum / count, 2);
    return count < 2 ? NAN : sqrt(squares / (count - 1));
}

/* The probability that Student's t exceeds sqrt(freedom) * tan(angle): a finite series for whole degrees of freedom. */
static double student_tail(double angle, size_t freedom)
{
    bool is_odd = freedom % 2;
    double cosine = cos(angle), term = is_odd ? cosine : 1, sum = 0;
    for (size_t power = is_odd; power + 2 <= freedom; power += 2) {
        sum += term;
        term *= cosine * cosine * (double)(power + 1) / (double)(power + 2);
    }
    double within = is_odd ? (angle + sin(angle) * sum) * M_2_PI : sin(angle) * sum;
    return (1 - within) / 2;
}

static double student_critical(double probability, size_t freedom)
{
    double low = 0, high = M_PI_2;
    for (int step = 0; step < BISECTIONS; step++) {
        double middle = (low + high) / 2;
        *(student_tail(middle, freedom) > probability ? &low : &high) = middle;
    }
    return sqrt((double)freedom) * tan(high);
}

struct estimate numbers_trimmed_mean(numbers *values, double probability)
{
    array_sort(values, compare_numbers);
    size_t count = values->count, cut = count / 5, kept = count - 2 * cut;
    double least = values->items[cut], most = values->items[count - cut - 1], sum = 0, squares = 0;
    for (size_t index = cut; index < count - cut; index++)
        sum += values->items[index];
    /* The error comes from the values with the cut ones moved in to the nearest that was kept. */
    double centre = (sum + (double)cut * (least + most)) / (double)count;
    array_each (value, values)
        squares += pow(fmin(fmax(*value, least), most) - centre, 2);
    double error = sqrt(squares / (double)(kept * (kept - 1)));
    return (struct estimate){sum / (double)kept, error * student_critical(probability, kept - 1)};
}
