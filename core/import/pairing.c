#include "core/import/pairing.h"

#define RANGES_SEARCHED 1024

typedef ARRAY(const struct range_edge *) open_ranges;

static int64_t slice_end(const struct item *item)
{
    return item_is_slice(item) ? item->end_ns : item->begin_ns;
}

/* Of those that begin together, parents come first: by the file's order for B and E, and otherwise by length. */
HOT_INLINE int compare_items(const struct item *a, const struct item *b)
{
    if (likely(a->begin_ns != b->begin_ns))
        return COMPARE(a->begin_ns, b->begin_ns);
    if ((a->flags ^ b->flags) & ITEM_HAS_EDGES)
        return a->flags & ITEM_HAS_EDGES ? -1 : 1;
    if (!(a->flags & ITEM_HAS_EDGES) && slice_end(a) != slice_end(b))
        return COMPARE(slice_end(b), slice_end(a));
    if (!(a->flags & ITEM_HAS_EDGES) && a->kind != b->kind)
        return COMPARE(a->kind, b->kind);
    return COMPARE(a->order, b->order);
}

static size_t run_end(const struct item *items, size_t start, size_t count)
{
    size_t end = start + 1;
    while (end < count && compare_items(&items[end - 1], &items[end]) <= 0)
        end++;
    return MIN(end, count);
}

/* Tools write a few sorted runs, one for each kind of event, which this merges in as few passes. qsort would take
 * twenty, and a copy of all the items. */
void import_sort_items(struct imported_thread *thread)
{
    struct item *items = thread->items.items, *spare = NULL;
    size_t count = thread->items.count, spare_count = 0;
    while (count && run_end(items, 0, count) < count) {
        for (size_t start = 0, end; start < count; start = end) {
            size_t middle = run_end(items, start, count), left = middle, right;
            end = run_end(items, middle, count);
            right = end - middle;
            if (right > spare_count) {
                free(spare);
                spare = memory_checked(reallocarray(NULL, spare_count = right, sizeof *spare));
            }
            if (right)
                memcpy(spare, items + middle, right * sizeof *spare);
            for (struct item *into = items + end; right;) {
                bool takes_left = left > start && compare_items(&items[left - 1], &spare[right - 1]) > 0;
                *--into = takes_left ? items[--left] : spare[--right];
            }
        }
    }
    free(spare);
}

static int compare_range_edges(const void *left, const void *right)
{
    const struct item *a = &((const struct range_edge *)left)->item, *b = &((const struct range_edge *)right)->item;
    if (a->range_id != b->range_id)
        return COMPARE(a->range_id, b->range_id);
    return a->begin_ns != b->begin_ns ? COMPARE(a->begin_ns, b->begin_ns) : COMPARE(a->order, b->order);
}

static void add_range_end(const struct range_edge *begin, const struct range_edge *end)
{
    if (begin->item.flags & ITEM_UNFINISHED)
        return;
    /* Later than the begin, since the two may be on different threads. */
    *long_array_push(&end->thread->items) = (struct item){.begin_ns = MAX(end->item.begin_ns, begin->item.begin_ns + 1),
                                                          .range_id = begin->item.order,
                                                          .order = end->item.order,
                                                          .kind = ITEM_RANGE_END,
                                                          .flags = begin->item.flags};
}

/* Takes the innermost open range that has the end's name, or else the innermost: an end need not name its range. */
static const struct range_edge *take_open_range(const struct import *import, open_ranges *open,
                                                const struct range_edge *end)
{
    const char *name = import_text_of(import, end->item.name);
    size_t depth = 0, searched = MIN(open->count, RANGES_SEARCHED);
    while (depth < searched && import_text_of(import, open->items[open->count - 1 - depth]->item.name) != name)
        depth++;
    depth = depth < searched ? depth : 0;
    const struct range_edge **place = &open->items[--open->count - depth], *begin = *place;
    memmove(place, place + 1, depth * sizeof(void *));
    return begin;
}

/* Ranges may share an id. Each gets its begin's place in the file as an id of its own. */
static void pair_ranges(const struct import *import, struct imported_process *process)
{
    open_ranges open = {0};
    array_sort(&process->range_edges, compare_range_edges);
    array_each (edge, &process->range_edges) {
        if (open.count && open.items[0]->item.range_id != edge->item.range_id)
            open.count = 0;
        if (edge->item.kind == ITEM_RANGE_BEGIN) {
            *array_push(&open) = edge;
            struct item *begin = long_array_push(&edge->thread->items);
            *begin = edge->item;
            begin->range_id = begin->order;
        } else if (open.count) {
            add_range_end(take_open_range(import, &open, edge), edge);
        } else {
            process->losses[LOSS_UNMATCHED_ENDS]++;
        }
    }
    array_free(&open);
    array_free(&process->range_edges);
}

static void pair_slices(struct imported_process *process, struct imported_thread *thread)
{
    ARRAY(struct item *) open = {0};
    size_t kept = 0;
    import_sort_items(thread);
    array_each (item, &thread->items) {
        if (item->kind == ITEM_END && open.count) {
            open.items[--open.count]->end_ns = item->begin_ns;
        } else if (item->kind == ITEM_END) {
            process->losses[LOSS_UNMATCHED_ENDS]++;
        } else {
            struct item *moved = &thread->items.items[kept++];
            *moved = *item;
            moved->depth = MIN(open.count, UINT16_MAX);
            if (moved->flags & ITEM_HAS_EDGES)
                *array_push(&open) = moved;
        }
    }
    thread->items.count = kept;
    array_each (unfinished, &open) {
        (*unfinished)->end_ns = process->last_ns;
        (*unfinished)->flags |= ITEM_UNFINISHED;
    }
    array_free(&open);
}

void import_pair_edges(const struct import *import, struct imported_process *process)
{
    pair_ranges(import, process);
    array_each (thread, &process->threads)
        pair_slices(process, *thread);
}
