/* This is frozen: its sizes are those of the first release's structs, so none of them is a sizeof. It produces
 * version 1 of each section. */
#include "core/read/checkpoint_v1.h"

struct upgrade {
    struct archive *old, *new;
};

/* Returns the first four of the bytes, as a number. */
static uint32_t copy(struct upgrade *up, size_t size)
{
    uint32_t number = 0;
    if (up->old->failed || size > up->old->bytes.count - up->old->offset) {
        up->old->failed = true;
        return 0;
    }
    uint8_t *bytes = up->old->bytes.items + up->old->offset;
    up->old->offset += size;
    archive_bytes(up->new, bytes, size);
    for (size_t index = MIN(size, sizeof number); index--;)
        number = number << 8 | bytes[index];
    return number;
}

static void add_number(struct upgrade *up, uint32_t number)
{
    archive_value(up->new, number);
}

static void copy_struct(struct upgrade *up, size_t size)
{
    add_number(up, size);
    copy(up, size);
}

static void copy_items(struct upgrade *up, size_t key_size, size_t item_size)
{
    size_t count = copy(up, 4);
    add_number(up, item_size);
    copy(up, count * (key_size + item_size));
}

static void copy_array(struct upgrade *up, size_t item_size)
{
    copy_items(up, 0, item_size);
}

static void copy_map(struct upgrade *up, size_t value_size)
{
    copy_items(up, 8, value_size);
}

static void copy_list(struct upgrade *up, void (*copy_item)(struct upgrade *))
{
    for (uint32_t left = copy(up, 4); left && !up->old->failed; left--)
        copy_item(up);
}

static void copy_span(struct upgrade *up)
{
    uint32_t kind = copy(up, 1);
    copy(up, 1 + 9 + 16 + 8); /* flags, payload, label, begin */
    copy_struct(up, 32);      /* notes */
    if (kind == 1)
        copy_struct(up, 60); /* a call */
    else if (kind == 2)
        copy(up, 8);   /* a range's id */
    add_number(up, 0); /* no arguments */
    add_number(up, 13);
}

static void copy_stream(struct upgrade *up)
{
    copy(up, 4 + 4 + 24 + 16); /* id, tid, position, name */
    copy_struct(up, 40);       /* health */
    copy(up, 1 + 1 + 8 + 8);   /* begun, ended, last time, events */
    copy_list(up, copy_span);
}

static void copy_timeline(struct upgrade *up)
{
    copy(up, 64);
    copy_list(up, copy_stream);
    copy_list(up, copy_span);
}

static void copy_waiting_record(struct upgrade *up)
{
    uint32_t padding;
    copy(up, 8 + 4); /* tick, type */
    archive_value(up->old, padding);
    copy_struct(up, 96);
}

static void copy_gpu(struct upgrade *up)
{
    copy_list(up, copy_waiting_record);
    while (copy(up, 4)) { /* a launch's correlation */
        copy(up, 4 + 8);
        copy_struct(up, 32);
        copy(up, 4 + 4);
    }
    copy_map(up, 56); /* allocations */
    copy_map(up, 16); /* ends of streams */
    copy_map(up, 8);  /* bytes in use */
}

static void copy_histogram(struct upgrade *up)
{
    copy_struct(up, 48);
    copy(up, 4);
    copy_array(up, 8);
    copy_array(up, 16);
}

static void copy_row_figures(struct upgrade *up)
{
    const int metrics = 11;
    copy_struct(up, 48);
    copy_histogram(up);
    add_number(up, metrics);
    for (int metric = 0; metric < metrics; metric++) {
        if (copy(up, 1)) {
            copy(up, 8);
            copy_array(up, 16);
            copy_histogram(up);
        }
    }
}

static void copy_totals(struct upgrade *up)
{
    for (int table = 0; table < 3; table++) {
        uint32_t rows = copy(up, 4);
        copy_row_figures(up);
        for (uint32_t row = 1; row < rows && !up->old->failed; row++) {
            copy(up, 4 + 4);
            copy_row_figures(up);
        }
    }
    copy_map(up, 208); /* sites */
}

static void copy_frames(struct upgrade *up)
{
    copy(up, 8);
    copy_struct(up, 744);
    copy(up, 8);
    copy_map(up, 0);
}

static void copy_idleness(struct upgrade *up)
{
    copy_struct(up, 48);
    copy_array(up, 4);
}

static void copy_half_copies(struct upgrade *up)
{
    copy_map(up, 32);
}

static void copy_devices(struct upgrade *up)
{
    copy_map(up, 240);
    copy_map(up, 16);
    copy_map(up, 32);
}

static void copy_thread(struct upgrade *up)
{
    copy(up, copy(up, 4)); /* the name */
    copy(up, 4 + 8);
    copy_struct(up, 40);
}

static void copy_threads(struct upgrade *up)
{
    copy_list(up, copy_thread);
    copy(up, 8 + 8);
}

struct part {
    struct upgrade *upgrade;
    void (*copy)(struct upgrade *);
};

static void copy_part(void *state, struct archive *archive)
{
    (void)archive;
    struct part *part = state;
    part->copy(part->upgrade);
}

static void make_section(struct upgrade *up, const char *tag, void (*copy_section)(struct upgrade *))
{
    archive_section(up->new, tag, 1, copy_part, &(struct part){up, copy_section});
}

void checkpoint_upgrade_v1(struct archive *archive)
{
    struct archive sections = {0};
    struct upgrade up = {archive, &sections};
    make_section(&up, "time", copy_timeline);
    make_section(&up, "join", copy_gpu);
    make_section(&up, "rows", copy_totals);
    make_section(&up, "fram", copy_frames);
    make_section(&up, "idle", copy_idleness);
    make_section(&up, "copy", copy_half_copies);
    make_section(&up, "devs", copy_devices);
    make_section(&up, "thrd", copy_threads);
    sections.loading = true;
    sections.failed = archive->failed;
    array_free(&archive->bytes);
    *archive = sections;
}
