/* Of two slices that cross, the one of lower rank is cut where the other begins or ends: PyTorch's steps begin and end
 * inside Python calls. Of two equals, the later moves to a further thread. */
#include "core/import/nesting.h"

#include "core/import/pairing.h"

/* Tools round a slice's start and its length apart, so neighbours may seem to overlap by this much. */
#define ROUNDING_NS 1000
/* A Python call that opens or closes a zone returns within this, so noise must not decide where it is kept. */
#define PYTHON_RETURN_NS NS_PER_MS
#define LANES_MAX 256
/* These keep the work in proportion to the file, however its slices cross. */
#define LOOKAHEAD_ITEMS 2000
#define CUT_TOGETHER_MAX 256
#define SPARE_PIECES 1000

enum rank { RANK_PYTHON, RANK_ORDINARY, RANK_ROOT };

struct nester {
    struct import *import;
    struct imported_process *process;
    struct imported_thread *thread;
    struct imported_thread *lane; /* for what cannot nest here; NULL until there is any */
    bool may_add_lane;
    struct item guest; /* the last slice to move there by crossing */
    size_t open_roots;
    ARRAY(struct item *) open;
    ARRAY(struct item *) pieces; /* what remains of cut slices, each on the heap */
    heap due_pieces;
};

static enum rank rank_of(const struct item *slice)
{
    return slice->flags & ITEM_ROOT ? RANK_ROOT : slice->flags & ITEM_IS_PYTHON ? RANK_PYTHON : RANK_ORDINARY;
}

static struct item *innermost(const struct nester *nester)
{
    return nester->open.count ? nester->open.items[nester->open.count - 1] : NULL;
}

static void close_innermost(struct nester *nester)
{
    nester->open_roots -= rank_of(nester->open.items[--nester->open.count]) == RANK_ROOT;
}

/* Whether an operator, a zone or a call other than `slice` begins in the times. */
static bool holds_work(const struct nester *nester, const struct item *slice, int64_t from_ns, int64_t until_ns)
{
    const struct item *items = nester->thread->items.items;
    size_t low = 0, count = nester->thread->items.count;
    for (size_t high = count; low < high;) {
        size_t middle = (low + high) / 2;
        if (items[middle].begin_ns < from_ns)
            low = middle + 1;
        else
            high = middle;
    }
    for (size_t index = low; index < count && items[index].begin_ns < until_ns; index++) {
        const struct item *item = &items[index];
        if (index - low == LOOKAHEAD_ITEMS || (item != slice && item_is_slice(item) && rank_of(item) == RANK_ORDINARY))
            return true;
    }
    return false;
}

/* Keeps the sides that hold work, or else the longer. So a call that only enters a zone stays one call, and a loop
 * that runs through many steps is in each. */
static void cut(struct nester *nester, struct item *slice, int64_t ns)
{
    int64_t before_ns = ns - slice->begin_ns, after_ns = slice->end_ns - ns;
    bool keeps_before = slice->flags & ITEM_IS_WRITTEN || holds_work(nester, slice, slice->begin_ns, ns);
    bool keeps_after = holds_work(nester, slice, ns, slice->end_ns);
    if (!keeps_before && !keeps_after) {
        keeps_before = before_ns >= after_ns || (rank_of(slice) == RANK_PYTHON && after_ns < PYTHON_RETURN_NS);
        keeps_after = !keeps_before;
    }
    if (nester->pieces.count > nester->thread->items.count + SPARE_PIECES) {
        keeps_before = true;
        keeps_after = false;
    }
    int64_t longest_ns = MAX(keeps_before ? before_ns : 0, keeps_after ? after_ns : 0);
    bool is_python_edge = rank_of(slice) == RANK_PYTHON && keeps_before != keeps_after;
    if (before_ns + after_ns - longest_ns > longest_ns / 100 && !is_python_edge)
        slice->flags |= ITEM_CLIPPED;
    if (keeps_after) {
        struct item *piece = memory_new(sizeof *piece);
        *piece = *slice;
        piece->begin_ns = ns;
        piece->flags = (piece->flags & ~(ITEM_HAS_EDGES | ITEM_IS_WRITTEN)) | ITEM_IS_PIECE;
        *array_push(&nester->pieces) = piece;
        heap_push(&nester->due_pieces, (uint64_t)ns + INT64_MAX, piece);
    }
    slice->end_ns = ns;
    if (!keeps_before)
        slice->kind = ITEM_GONE;
}

static void move_to_lane(struct nester *nester, struct item *item)
{
    if (!nester->thread->lane) {
        const char *name = import_text_of(nester->import, nester->thread->name);
        char *own = name ? text_copy(name) : text_format("thread %u", nester->thread->tid);
        char *lane_name = text_format("%s%s", own, strstr(own, " (overlapping)") ? "" : " (overlapping)");
        nester->thread->lane =
            import_new_thread(nester->import, nester->process, name_table_text(&nester->import->names, lane_name));
        free(lane_name);
        free(own);
    }
    nester->lane = nester->thread->lane;
    *long_array_push(&nester->lane->items) = *item;
    item->kind = ITEM_GONE;
}

/* What lies in both slices of a crossing goes with the later, unless it would leave its step by that. */
static bool belongs_to_guest(const struct nester *nester, const struct item *slice)
{
    const struct item *outer = innermost(nester);
    return nester->lane && !nester->open_roots && rank_of(slice) != RANK_ROOT &&
           slice->begin_ns < nester->guest.end_ns && slice->end_ns <= nester->guest.end_ns &&
           (!outer || outer->begin_ns <= nester->guest.begin_ns);
}

/* A slice that was cut ends where a higher one does, and so must those inside it. */
static enum rank rank_of_end(const struct nester *nester)
{
    enum rank rank = RANK_PYTHON;
    int64_t end_ns = innermost(nester)->end_ns;
    for (size_t level = nester->open.count;
         nester->open.count - level < CUT_TOGETHER_MAX && level-- && nester->open.items[level]->end_ns == end_ns;)
        rank = MAX(rank, rank_of(nester->open.items[level]));
    return rank;
}

/* Resolves one crossing: `slice` then fits in `outer` or is gone, or else `outer` is closed. */
static void part(struct nester *nester, struct item *outer, struct item *slice)
{
    int64_t inside_ns = outer->end_ns - slice->begin_ns, outside_ns = slice->end_ns - outer->end_ns;
    /* Calls are timed by another clock than operators, and must stay whole and on their thread. */
    bool is_inexact = MIN(inside_ns, outside_ns) <= ROUNDING_NS || slice->kind == ITEM_CALL || outer->kind == ITEM_CALL;
    bool yields = rank_of(slice) < rank_of_end(nester);
    if (yields && slice->kind != ITEM_CALL) {
        cut(nester, slice, outer->end_ns);
    } else if ((is_inexact && outside_ns <= inside_ns) || yields) {
        slice->end_ns = outer->end_ns;
    } else if (rank_of(slice) > rank_of(outer) && outer->kind != ITEM_CALL) {
        close_innermost(nester);
        cut(nester, outer, slice->begin_ns);
    } else if (is_inexact) {
        close_innermost(nester);
        outer->end_ns = slice->begin_ns;
    } else if (nester->may_add_lane) {
        nester->guest = *slice;
        move_to_lane(nester, slice);
    } else {
        slice->end_ns = outer->end_ns;
        slice->flags |= ITEM_CLIPPED;
    }
}

static void place(struct nester *nester, struct item *slice)
{
    struct item *outer;
    while ((outer = innermost(nester)) && item_ends_before(outer, slice))
        close_innermost(nester);
    if (belongs_to_guest(nester, slice))
        move_to_lane(nester, slice);
    while (slice->kind != ITEM_GONE && (outer = innermost(nester)) && slice->end_ns > outer->end_ns)
        part(nester, outer, slice);
    if (slice->kind == ITEM_GONE)
        return;
    /* What began inside one step goes inside the others too, so that all have the same path. */
    while (rank_of(slice) == RANK_ROOT && (outer = innermost(nester)) && outer->flags & ITEM_IS_PIECE) {
        close_innermost(nester);
        cut(nester, outer, slice->begin_ns);
    }
    *array_push(&nester->open) = slice;
    nester->open_roots += rank_of(slice) == RANK_ROOT;
}

static int compare_lengths(const void *left, const void *right)
{
    const struct item *a = *(struct item *const *)left, *b = *(struct item *const *)right;
    return a->end_ns != b->end_ns ? COMPARE(b->end_ns, a->end_ns) : COMPARE(a->order, b->order);
}

/* Pieces that begin together go outermost first, and inside a step that begins with them. */
static void place_due_pieces(struct nester *nester, const struct item *next)
{
    heap *due = &nester->due_pieces;
    while (due->count) {
        int64_t ns = ((struct item *)due->items[0].value)->begin_ns;
        if (next && (ns > next->begin_ns || (ns == next->begin_ns && rank_of(next) == RANK_ROOT)))
            return;
        ARRAY(struct item *) together = {0};
        for (; due->count && ((struct item *)due->items[0].value)->begin_ns == ns; heap_pop(due))
            *array_push(&together) = due->items[0].value;
        array_sort(&together, compare_lengths);
        array_each (piece, &together) {
            (*piece)->order = nester->import->event_count++;
            place(nester, *piece);
        }
        array_free(&together);
    }
}

/* Returns the thread that took what could not nest, or NULL. */
static struct imported_thread *nest_thread(struct import *import, struct imported_process *process,
                                           struct imported_thread *thread, bool may_add_lane)
{
    struct nester nester = {import, process, thread, .may_add_lane = may_add_lane};
    array_each (item, &thread->items) {
        if (item_is_slice(item)) {
            place_due_pieces(&nester, item);
            place(&nester, item);
        }
    }
    place_due_pieces(&nester, NULL);
    array_each (piece, &nester.pieces) {
        *long_array_push(&thread->items) = **piece;
        free(*piece);
    }
    if (nester.lane) { /* or a slice would take room on every lane that it passed through */
        array_keep_if(item, &thread->items, item->kind != ITEM_GONE);
        thread->items.capacity = MAX(thread->items.count, 1);
        thread->items.items =
            memory_checked(reallocarray(thread->items.items, thread->items.capacity, sizeof(struct item)));
        import_sort_items(nester.lane);
    }
    import_sort_items(thread);
    array_free(&nester.pieces);
    array_free(&nester.due_pieces);
    array_free(&nester.open);
    return nester.lane;
}

void import_nest_slices(struct import *import, struct imported_process *process)
{
    for (size_t index = 0, count = process->threads.count; index < count; index++) {
        struct imported_thread *thread = process->threads.items[index];
        array_each (item, &thread->items)
            item->flags |= item->kind == ITEM_ZONE && item->flags & ITEM_IS_STEP ? ITEM_ROOT : 0;
        for (int lane = 1; thread; lane++)
            thread = nest_thread(import, process, thread, lane < LANES_MAX);
    }
}
