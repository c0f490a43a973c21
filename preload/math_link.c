/* The little that the reader needs of libm, since loading that takes longer than all the rest of the library's start.
 * If more is used, the link falls back to libm, and test/library/test_exports.py says so. */
#include "core/base.h"

#define NO_FRACTION_FROM 0x1p52

/* Declared here, since <math.h> would export them. */
double trunc(double number), floor(double number), ceil(double number), round(double number);
double fmin(double a, double b), fmax(double a, double b);
long lround(double number);
long long llround(double number);

HIDDEN double trunc(double number)
{
    return __builtin_fabs(number) < NO_FRACTION_FROM ? __builtin_copysign((double)(int64_t)number, number) : number;
}

HIDDEN double floor(double number)
{
    double whole = trunc(number);
    return whole > number ? whole - 1 : whole;
}

HIDDEN double ceil(double number)
{
    return -floor(-number);
}

static double nearest(double number)
{
    double whole = trunc(number);
    return __builtin_fabs(number - whole) >= 0.5 ? whole + __builtin_copysign(1, number) : whole;
}

HIDDEN double round(double number)
{
    return nearest(number);
}

HIDDEN long lround(double number)
{
    return (long)nearest(number);
}

HIDDEN long long llround(double number)
{
    return (long long)nearest(number);
}

HIDDEN double fmin(double a, double b)
{
    return __builtin_isnan(a) || b < a ? b : a;
}

HIDDEN double fmax(double a, double b)
{
    return __builtin_isnan(a) || b > a ? b : a;
}
