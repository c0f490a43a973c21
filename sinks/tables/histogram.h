/* Mergeable distributions in bounded memory. A zeroed one is empty. */
#pragma once

#include "core/read/archive.h"

/* Values are kept exactly until there are more distinct ones than this, so that steady counts compare exactly. */
#define EXACT_VALUES 128
/* Each power of two then has 64 buckets, whose middles are within 0.8% of all that they hold. */
#define BUCKET_BITS 6

struct tallied_value {
    uint64_t value, count;
};

struct moments {
    uint64_t count, sum, min, max;
    double origin;  /* the first value: squares around it lose no precision to a large mean */
    double squares; /* of the distances from `origin` */
};

struct histogram {
    struct moments moments;
    ARRAY(uint64_t) buckets; /* from first_bucket on; empty while the values are exact */
    uint32_t first_bucket;
    ARRAY(struct tallied_value) exact; /* ascending */
};

void histogram_place(struct histogram *histogram, uint64_t value, uint64_t count);
void histogram_merge(struct histogram *into, const struct histogram *from);
/* Merges, and leaves `from` empty. */
void histogram_move(struct histogram *into, struct histogram *from);
/* The value of the given rank, from 1. */
uint64_t histogram_at_rank(const struct histogram *histogram, uint64_t rank);
uint64_t histogram_percentile(const struct histogram *histogram, unsigned percent);
double histogram_mean(const struct histogram *histogram);
double histogram_deviation(const struct histogram *histogram);
void histogram_archive(struct histogram *histogram, struct archive *archive);
/* Leaves it empty. */
void histogram_free(struct histogram *histogram);

static inline uint32_t histogram_bucket_of(uint64_t value)
{
    int shift = 63 - BUCKET_BITS - __builtin_clzll(value | 1U << BUCKET_BITS);
    return (shift << BUCKET_BITS) + (value >> shift);
}

static inline void histogram_add(struct histogram *histogram, uint64_t value)
{
    struct moments *moments = &histogram->moments;
    if (unlikely(!moments->count))
        *moments = (struct moments){.min = value, .origin = (double)value};
    double distance = (double)value - moments->origin;
    moments->count++;
    moments->sum += value;
    moments->min = MIN(moments->min, value);
    moments->max = MAX(moments->max, value);
    moments->squares += distance * distance;

    uint32_t index = histogram_bucket_of(value) - histogram->first_bucket;
    if (likely(index < histogram->buckets.count))
        histogram->buckets.items[index]++;
    else if (histogram->exact.count && histogram->exact.items[0].value == value) /* a steady count */
        histogram->exact.items[0].count++;
    else
        histogram_place(histogram, value, 1);
}
