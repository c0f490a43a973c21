/* Looks through a finished report for the usual ways of wasting a GPU. docs/report.md states the rules. */
#include "sinks/report/tally.h"

#include "sinks/report/fields.h"
#include "sinks/report/wording.h"

#define TINY_BYTES 4096
#define TINY_COPIES 100
#define TINY_COPIES_PER_FRAME 10
#define PAGEABLE_NS 5e5
#define PAGEABLE_SHARE 0.01
#define FEWEST_FRAMES 3
#define IDLE_NS 1e7
#define IDLE_SHARE 0.3
#define EVIDENCE_ITEMS 3
#define EVIDENCE_SHARE 0.05 /* of the largest item's time, below which an item is only noise */

static json_t *whole_number(double value)
{
    return isnan(value) ? json_null() : json_integer(llround(fmin(value, (double)TIME_LIMIT_NS)));
}

static void add_evidence(json_t *evidence, json_t *zone, json_t *site, double calls, double ns)
{
    json_array_append_new(evidence, json_pack("{sO? sO? so so}", "zone", zone, "site", json_object_get(site, "text"),
                                              "calls", whole_number(calls), "time_ns", whole_number(ns)));
}

/* Takes the message and the evidence. */
static json_t *finding(const char *kind, char *message, const char *advice, double ns, json_t *evidence)
{
    json_sort_by(evidence, "time_ns");
    double least_ns = EVIDENCE_SHARE * field_amount(json_array_get(evidence, 0), "time_ns");
    for (size_t count = json_array_size(evidence); count > 1; count--) {
        if (count > EVIDENCE_ITEMS || field_amount(json_array_get(evidence, count - 1), "time_ns") < least_ns)
            json_array_remove(evidence, count - 1);
    }
    json_t *item = json_pack("{ss ss ss so so}", "kind", kind, "message", message, "advice", advice, "time_ns",
                             whole_number(ns), "evidence", evidence);
    free(message);
    return item;
}

static json_t *no_finding(json_t *evidence)
{
    json_decref(evidence);
    return NULL;
}

static json_t *find_tiny_copies(const json_t *document)
{
    json_t *evidence = json_array();
    double calls = 0, bytes = 0, ns = 0;
    field_each (site, document, "memcpy_sites") {
        double own_calls = field_amount(site, "calls"), own_bytes = field_amount(site, "bytes");
        double own_ns = fmax(field_amount(site, "total_ns"), field_amount(site, "gpu_ns"));
        if (own_bytes == 0 || own_bytes >= TINY_BYTES * own_calls)
            continue;
        calls += own_calls;
        bytes += own_bytes;
        ns += own_ns;
        add_evidence(evidence, json_object_get(site, "zone"), json_object_get(site, "site"), own_calls, own_ns);
    }
    if (calls < TINY_COPIES ||
        calls < TINY_COPIES_PER_FRAME * field_amount(json_object_get(document, "frames"), "count"))
        return no_finding(evidence);
    return finding("tiny_copies",
                   text_format("%s tiny copies move %s each on average.", scaled_count(calls).text,
                               scaled_bytes(bytes / calls).text),
                   "Gather them into a few large ones.", ns, evidence);
}

static json_t *find_pageable_copies(const json_t *document)
{
    json_t *evidence = json_array();
    double calls = 0, bytes = 0, ns = 0, busy_ns = 0;
    field_each (site, document, "memcpy_sites") {
        double own_calls = field_amount(site, "pageable_calls"), own_ns = field_amount(site, "pageable_ns");
        if (own_calls == 0)
            continue;
        calls += own_calls;
        bytes += field_amount(site, "pageable_bytes");
        ns += own_ns;
        add_evidence(evidence, json_object_get(site, "zone"), json_object_get(site, "site"), own_calls, own_ns);
    }
    field_each (device, document, "devices")
        busy_ns += field_amount(device, "busy_ns");
    if (ns < PAGEABLE_NS || ns < PAGEABLE_SHARE * busy_ns)
        return no_finding(evidence);
    return finding("pageable_copies",
                   text_format("%s %s %s through pageable host memory.", scaled_count(calls).text,
                               calls == 1 ? "copy moves" : "copies move", scaled_bytes(bytes).text),
                   "Pinned memory (cudaMallocHost) is faster, and lets copies overlap other work.", ns, evidence);
}

static double time_in_frames(const json_t *per_frame, const char *key)
{
    const json_t *spread = json_object_get(per_frame, key);
    return field_amount(spread, "mean") * field_amount(spread, "n");
}

struct habit {
    const char *kind, *count_key, *time_key, *verb, *advice;
};

/* Counts include a zone's children, so the evidence is what each has beyond them. */
static json_t *zones_with_habit(const json_t *zones, const struct habit *habit)
{
    struct inner {
        double count, calls, ns;
    } below[PATH_MAX_DEPTH + 3] = {0};
    json_t *evidence = json_array();
    for (size_t index = json_array_size(zones); index--;) {
        const json_t *zone = json_array_get(zones, index), *per_frame = json_object_get(zone, "per_frame");
        json_t *path = json_object_get(zone, "path");
        size_t depth = MIN(json_array_size(path), PATH_MAX_DEPTH + 1);
        struct inner all = {field_amount(per_frame, habit->count_key), field_amount(zone, habit->count_key),
                            time_in_frames(per_frame, habit->time_key)};
        struct inner *children = &below[depth + 1], *siblings = &below[depth];
        if (all.count > children->count)
            add_evidence(evidence, path, NULL, all.calls - children->calls, fmax(all.ns - children->ns, 0));
        *children = (struct inner){0};
        *siblings = (struct inner){siblings->count + all.count, siblings->calls + all.calls, siblings->ns + all.ns};
    }
    return evidence;
}

static json_t *find_habit(const json_t *document, const struct habit *habit)
{
    const json_t *per_frame = json_object_get(json_object_get(document, "frames"), "per_frame");
    double count = field_amount(per_frame, habit->count_key);
    if (field_amount(per_frame, "frames") < FEWEST_FRAMES || count < 1)
        return NULL;
    char *message = count == 1 ? text_format("Each frame %s once.", habit->verb)
                               : text_format("Each frame %s %s times.", habit->verb, scaled_count(count).text);
    return finding(habit->kind, message, habit->advice, time_in_frames(per_frame, habit->time_key),
                   zones_with_habit(json_object_get(document, "zones"), habit));
}

static json_t *find_idle_gpu(const json_t *document)
{
    double idle_ns = 0, busy_ns = 0, outside_ns = 0;
    field_each (process, document, "processes") {
        double own_idle = field_amount(process, "gpu_idle_ns"), own_busy = field_amount(process, "gpu_busy_ns");
        outside_ns += own_idle;
        if (own_idle >= IDLE_NS && own_idle >= IDLE_SHARE * (own_idle + own_busy)) {
            idle_ns += own_idle;
            busy_ns += own_busy;
        }
    }
    if (idle_ns == 0)
        return NULL;
    json_t *evidence = json_array(), *no_zone = json_array();
    field_each (zone, document, "zones") {
        double ns = field_amount(zone, "gpu_idle_ns");
        outside_ns -= ns;
        if (ns > 0)
            add_evidence(evidence, json_object_get(zone, "path"), NULL, NAN, ns);
    }
    if (outside_ns > 0)
        add_evidence(evidence, no_zone, NULL, NAN, outside_ns);
    json_decref(no_zone);
    return finding("gpu_idle",
                   text_format("The GPU is idle for %s of the time.", scaled_share(idle_ns / (idle_ns + busy_ns)).text),
                   "Queue its next work before the CPU goes there, or shorten what the CPU does.", idle_ns, evidence);
}

json_t *findings_make(const json_t *document)
{
    static const struct habit synchronising = {"sync_every_frame", "syncs", "sync_ns", "synchronises",
                                               "Let the CPU run ahead, and wait only where it needs a result."};
    static const struct habit allocating = {"allocation_every_frame", "allocations", "allocation_ns", "allocates",
                                            "Allocate once and reuse the memory, or use a pool (cudaMallocAsync)."};
    json_t *found[] = {find_tiny_copies(document), find_pageable_copies(document), find_habit(document, &synchronising),
                       find_habit(document, &allocating), find_idle_gpu(document)};
    json_t *findings = json_array();
    for (size_t index = 0; index < COUNT_OF(found); index++) {
        if (found[index])
            json_array_append_new(findings, found[index]);
    }
    json_sort_by(findings, "time_ns");
    return findings;
}
