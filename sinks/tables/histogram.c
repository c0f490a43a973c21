#include "sinks/tables/histogram.h"

#include <math.h>
#include <string.h>

static uint64_t middle_of_bucket(uint32_t bucket)
{
    int shift = MAX((int)(bucket >> BUCKET_BITS) - 1, 0);
    uint64_t low = (uint64_t)(bucket - (shift << BUCKET_BITS)) << shift;
    return low + (UINT64_C(1) << shift) / 2;
}

static void add_to_bucket(struct histogram *histogram, uint32_t bucket, uint64_t count)
{
    size_t held = histogram->buckets.count;
    if (!held)
        histogram->first_bucket = bucket;
    if (bucket < histogram->first_bucket) {
        size_t gap = histogram->first_bucket - bucket;
        (void)array_at(&histogram->buckets, held + gap - 1);
        memmove(histogram->buckets.items + gap, histogram->buckets.items, held * sizeof(uint64_t));
        memset(histogram->buckets.items, 0, gap * sizeof(uint64_t));
        histogram->first_bucket = bucket;
    }
    *array_at(&histogram->buckets, bucket - histogram->first_bucket) += count;
}

static void give_up_exact_values(struct histogram *histogram)
{
    array_each (item, &histogram->exact)
        add_to_bucket(histogram, histogram_bucket_of(item->value), item->count);
    array_free(&histogram->exact);
}

static bool add_exactly(struct histogram *histogram, uint64_t value, uint64_t count)
{
    size_t low = 0, held = histogram->exact.count;
    for (size_t high = held; low < high;) {
        size_t middle = (low + high) / 2;
        if (histogram->exact.items[middle].value < value)
            low = middle + 1;
        else
            high = middle;
    }
    if (low == held || histogram->exact.items[low].value != value) {
        if (held >= EXACT_VALUES)
            return false;
        (void)array_push(&histogram->exact);
        struct tallied_value *place = histogram->exact.items + low;
        memmove(place + 1, place, (held - low) * sizeof *place);
        *place = (struct tallied_value){value, 0};
    }
    histogram->exact.items[low].count += count;
    return true;
}

void histogram_place(struct histogram *histogram, uint64_t value, uint64_t count)
{
    if (!histogram->buckets.count && add_exactly(histogram, value, count))
        return;
    give_up_exact_values(histogram);
    add_to_bucket(histogram, histogram_bucket_of(value), count);
}

double histogram_mean(const struct histogram *histogram)
{
    return (double)histogram->moments.sum / (double)MAX(histogram->moments.count, 1);
}

static double variance_of(const struct histogram *histogram)
{
    double offset = histogram_mean(histogram) - histogram->moments.origin;
    return fmax(histogram->moments.squares / (double)MAX(histogram->moments.count, 1) - offset * offset, 0);
}

double histogram_deviation(const struct histogram *histogram)
{
    return sqrt(variance_of(histogram));
}

void histogram_move(struct histogram *into, struct histogram *from)
{
    if (into->moments.count) {
        histogram_merge(into, from);
        histogram_free(from);
        return;
    }
    histogram_free(into);
    *into = *from;
    *from = (struct histogram){0};
}

void histogram_merge(struct histogram *into, const struct histogram *from)
{
    struct moments *moments = &into->moments;
    if (!from->moments.count)
        return;
    if (!moments->count)
        *moments = (struct moments){.min = from->moments.min, .origin = from->moments.origin};
    double offset = histogram_mean(from) - moments->origin;
    moments->count += from->moments.count;
    moments->sum += from->moments.sum;
    moments->min = MIN(moments->min, from->moments.min);
    moments->max = MAX(moments->max, from->moments.max);
    moments->squares += (double)from->moments.count * (variance_of(from) + offset * offset);

    array_each (item, &from->exact)
        histogram_place(into, item->value, item->count);
    if (from->buckets.count)
        give_up_exact_values(into);
    for (size_t index = 0; index < from->buckets.count; index++)
        add_to_bucket(into, from->first_bucket + index, from->buckets.items[index]);
}

uint64_t histogram_at_rank(const struct histogram *histogram, uint64_t rank)
{
    const struct moments *moments = &histogram->moments;
    uint64_t seen = 0;
    array_each (item, &histogram->exact) {
        seen += item->count;
        if (seen >= rank)
            return item->value;
    }
    for (size_t index = 0; index < histogram->buckets.count; index++) {
        seen += histogram->buckets.items[index];
        if (seen >= rank)
            return MAX(moments->min, MIN(middle_of_bucket(histogram->first_bucket + index), moments->max));
    }
    return moments->max;
}

uint64_t histogram_percentile(const struct histogram *histogram, unsigned percent)
{
    return histogram_at_rank(histogram, (histogram->moments.count * percent + 99) / 100);
}

void histogram_archive(struct histogram *histogram, struct archive *archive)
{
    archive_struct(archive, histogram->moments);
    archive_value(archive, histogram->first_bucket);
    archive_array(archive, &histogram->buckets);
    archive_array(archive, &histogram->exact);
    archive->failed |= histogram->first_bucket + histogram->buckets.count > histogram_bucket_of(UINT64_MAX) + 1;
}

void histogram_free(struct histogram *histogram)
{
    array_free(&histogram->buckets);
    array_free(&histogram->exact);
    *histogram = (struct histogram){0};
}
