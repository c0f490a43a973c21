/* Finished tables. One declaration gives a kind of row its C struct, and all that is done to rows of any kind: making,
 * sorting, grouping, and the ways into and out of JSON.
 *
 *     #define SIZE_COLUMNS(C) C(WHOLE, up_to_bytes) C(WHOLE, calls, ADDS_UP)
 *     ROW(size_class, SIZE_COLUMNS)
 *
 * makes `struct size_class`, size_class_list and size_class_type(). One source file defines DEFINES_ROWS before it
 * includes those. */
#pragma once

#include "sinks/tables/arena.h"

#include <math.h>
#include <string.h>

enum column_kind {
    /*               In C                          If it is not known */
    COLUMN_WHOLE,  /* double, whole and not negative  NaN, so that every comparison fails */
    COLUMN_TRUTH,  /* double, 1 if true and 0 if false  NaN */
    COLUMN_REAL,   /* double                          NaN */
    COLUMN_EXACT,  /* int64_t, for Unix times         negative */
    COLUMN_FLAG,   /* bool                            false */
    COLUMN_TEXT,   /* const char *                    no_text */
    COLUMN_FREE,   /* a JSON object's text, of a form that is not ours; "{}" */
    COLUMN_TEXTS,  /* text_list                       empty */
    COLUMN_WHOLES, /* whole_list                      empty */
    COLUMN_ARENA,  /* struct arena *, where the row lies */
    COLUMN_OBJECT, /* a row within the row            its `exists` is false, and its columns are unknown */
    COLUMN_FLAT,   /* the same, but its columns count as the outer row's own */
    COLUMN_LIST,   /* LIST(struct ...)                empty */
};

enum column_trait {
    ADDS_UP = 1,               /* when rows are grouped */
    OPTIONAL = 2,              /* JSON leaves it out if it is unknown, or is a list that was never begun */
    NULLABLE = 4,              /* a list that was never begun is null, and not empty */
    GATED = 8,                 /* `check` relies on it, so a saved report must have it, if only as null */
    REQUIRED = 16 | GATED,     /* and not as null */
    UNLISTED = 32,             /* JSON neither gives nor takes it */
    NOT_EMPTY = 64 | REQUIRED, /* of a list */
    IS_ARRAY = 128,            /* of free JSON, which is otherwise an object */
};

/* No pointers, since each would cost every process that loads the library a relocation. */
struct table_column {
    char name[28];
    uint8_t kind, traits;
    uint16_t offset;
};

struct row_type {
    const struct table_column *columns;
    uint32_t count, size;
    struct row_type (*inner)(size_t offset); /* of an object or a list */
};

/* Its rows never move, and may be in several lists. */
#define LIST(type) ARRAY(type *)
typedef LIST(const char) text_list;
typedef LIST(void) any_list;
typedef ARRAY(double) whole_list;

// NOLINTBEGIN(bugprone-macro-parentheses)
#define ROW_MEMBER(kind, ...) ROW_MEMBER_##kind(__VA_ARGS__)
#define ROW_MEMBER_WHOLE(name, ...) double name;
#define ROW_MEMBER_TRUTH(name, ...) double name;
#define ROW_MEMBER_REAL(name, ...) double name;
#define ROW_MEMBER_EXACT(name, ...) int64_t name;
#define ROW_MEMBER_FLAG(name, ...) bool name;
#define ROW_MEMBER_TEXT(name, ...) const char *name;
#define ROW_MEMBER_FREE(name, ...) const char *name;
#define ROW_MEMBER_TEXTS(name, ...) text_list name;
#define ROW_MEMBER_WHOLES(name, ...) whole_list name;
#define ROW_MEMBER_ARENA(name, ...) struct arena *name;
#define ROW_MEMBER_OBJECT(name, type, ...) struct type name;
#define ROW_MEMBER_FLAT(name, type) struct type name;
#define ROW_MEMBER_LIST(name, type, ...) type##_list name;

/* Calls one of two macros, by whether the kind is followed by a type of row. */
#define ROW_SECOND(first, second, ...) second
#define ROW_CHOOSE(...) ROW_SECOND(__VA_ARGS__)
#define ROW_NESTS_OBJECT(nested) 0, nested
#define ROW_NESTS_FLAT(nested) 0, nested
#define ROW_NESTS_LIST(nested) 0, nested
#define ROW_BY_KIND(kind, nested, plain) ROW_CHOOSE(ROW_NESTS_##kind(nested), plain, 0)

#define ROW_COLUMN(kind, ...) ROW_BY_KIND(kind, ROW_NESTED_COLUMN, ROW_PLAIN_COLUMN)(COLUMN_##kind, __VA_ARGS__)
#define ROW_PLAIN_COLUMN(kind, name, ...) {#name, kind, __VA_OPT__(__VA_ARGS__ |) 0, offsetof(row, name)},
#define ROW_NESTED_COLUMN(kind, name, type, ...) ROW_PLAIN_COLUMN(kind, name, __VA_ARGS__)
#define ROW_INNER(kind, ...) ROW_BY_KIND(kind, ROW_NESTED_INNER, ROW_NOTHING)(__VA_ARGS__)
#define ROW_NESTED_INNER(name, type, ...) offset == offsetof(row, name) ? type##_type():
#define ROW_NOTHING(...)

#define ROW_DECLARATION(type, COLUMNS)     \
    typedef LIST(struct type) type##_list; \
    struct type {                          \
        bool exists;                       \
        COLUMNS(ROW_MEMBER)                \
    };                                     \
    struct row_type type##_type(void);

#define ROW_DEFINITION(type, COLUMNS)                                                    \
    static struct row_type type##_inner(size_t offset)                                   \
    {                                                                                    \
        typedef struct type row __attribute__((unused));                                 \
        (void)offset;                                                                    \
        return COLUMNS(ROW_INNER)(struct row_type){0};                                   \
    }                                                                                    \
    struct row_type type##_type(void)                                                    \
    {                                                                                    \
        typedef struct type row;                                                         \
        static const struct table_column columns[] = {COLUMNS(ROW_COLUMN)};              \
        return (struct row_type){columns, COUNT_OF(columns), sizeof(row), type##_inner}; \
    }

#ifdef DEFINES_ROWS
#define ROW(type, COLUMNS) ROW_DECLARATION(type, COLUMNS) ROW_DEFINITION(type, COLUMNS)
#else
#define ROW ROW_DECLARATION
#endif

/* --- Rows --- */

/* It exists, and all its columns are unknown. */
void *row_allocate(struct arena *arena, struct row_type type);
#define row_new(arena, type) ((struct type *)row_allocate(arena, type##_type()))
/* The number of that name, also within a flat part; NULL if there is none. For names that come as data. */
double *row_number(struct row_type type, const void *row, const char *name);
/* Adds the known numbers of the columns that add up, also within a flat part. */
void row_add_up(struct row_type type, void *into, const void *from);

/* For a row whose columns are in the order of an enum. */
static inline double *row_number_at(struct row_type type, const void *row, size_t column)
{
    return (double *)((char *)row + type.columns[column].offset);
}

/* Fills a row that was just made from the text of a JSON object. Returns whether it is one. */
bool row_read_text(struct arena *arena, struct row_type type, void *row, const char *text);

/* Makes each column that adds up 0, so that it is known. */
void row_zero_sums(struct row_type type, void *row);

/* 0 for what is not known. */
static inline double amount(double number)
{
    return isnan(number) ? 0 : number;
}

static inline double measured(bool is_measured, double number)
{
    return is_measured ? number : NAN;
}

/* --- Lists. These take a list's address. --- */

void *list_add_row(struct arena *arena, any_list *list, const void *row);
/* Gives the row. */
#define list_add(arena, list, row) \
    ((__typeof__(*(list)->items))list_add_row(arena, (any_list *)(list), 1 ? (row) : *(list)->items))
#define list_add_new(arena, list, type) list_add(arena, list, row_new(arena, type))
/* Makes it empty, as against null or left out. */
#define list_begin(arena, list) ((list)->items = arena_allocate(arena, 1), (list)->count = (list)->capacity = 0)
#define list_first(list) ((list)->count ? (list)->items[0] : NULL)
#define list_last(list) ((list)->count ? (list)->items[(list)->count - 1] : NULL)

/* It declares `row`. */
#define list_each(row, list)                                          \
    for (__typeof__(*(list)->items) *row##_slot = (list)->items, row; \
         row##_slot && row##_slot < (list)->items + (list)->count && (row = *row##_slot); row##_slot++)

#define list_offset(list, column) offsetof(__typeof__(**(list)->items), column)

void list_move_row(any_list *list, size_t from, size_t to);
/* The rows between the two places shift. */
#define list_move(list, from, to) list_move_row((any_list *)(list), from, to)
void list_sort_at(any_list *list, size_t offset);
/* By a number, the largest first, and otherwise as they were. */
#define list_sort(list, column) list_sort_at((any_list *)(list), list_offset(list, column))
double list_total_at(const any_list *list, size_t offset);
#define list_total(list, column) list_total_at((const any_list *)(list), list_offset(list, column))
void list_group_rows(struct arena *arena, struct row_type type, any_list *list, uint64_t (*key_of)(const void *row));
/* Puts one new row in the place of all that have a key: a copy of the first, with the sums of the columns that add up.
 * The rows and any copy of the list stay as they were. */
#define list_group(arena, list, type, key_of) list_group_rows(arena, type##_type(), (any_list *)(list), key_of)
// NOLINTEND(bugprone-macro-parentheses)

/* For keys. */
uint64_t hash_text(const char *text, uint64_t seed);
uint64_t hash_texts(const text_list *texts, uint64_t seed);
