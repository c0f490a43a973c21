#include "sinks/labels/row_names.h"

#include "core/read/zone_uses.h"
#include "core/zone_names.h"

#include <ctype.h>
#include <strings.h>

#define DIGITS "0123456789"
#define NUMBERS_MAX 4
/* How many values a number must pass through to be a count: after a word such as "step", alone, and as part of a word
 * ("conv1"). */
#define LEAST_AFTER_COUNTING_WORD 2
#define LEAST_ALONE 5
#define LEAST_IN_WORD 10
/* After a counting word, so many values are a count even if they recur, as the steps of each epoch do. */
#define MANY_AFTER_COUNTING_WORD 17
/* So many are a count even if each is used again and again, or on a thread of its own. */
#define MANY 100

/* Where a name's numbers are. */
struct shape {
    size_t count;
    struct {
        uint16_t start, length;
    } numbers[NUMBERS_MAX];
};

struct member {
    uint32_t family; /* one more than its index; 0 if the name has no number */
    bool is_used;
    uint32_t values[NUMBERS_MAX]; /* hashes of the digits */
};

struct family {
    uint64_t key;
    uint32_t members, chosen_members;
    uint32_t least[NUMBERS_MAX];
    uint32_t distinct[NUMBERS_MAX];
    uint64_t changes[NUMBERS_MAX], most_changes[NUMBERS_MAX]; /* in the current stream, and in any */
    uint64_t uses, switches;                                  /* from one member to another */
    const struct member *latest;
    uint32_t latest_stream;
};

struct census {
    ARRAY(struct member) members; /* by text */
    ARRAY(struct family) families;
    struct map family_by_key, values_seen;
};

/* As in "model.py(40): forward" and "solver.c:40". */
static bool is_source_line(const char *text, size_t start, size_t length)
{
    const char *file_end = text + start - 1, *dot = start > 1 ? memrchr(text, '.', start - 1) : NULL;
    if (start && *file_end == '(' && !strncmp(text + start + length, "):", 2))
        return true;
    return dot && *file_end == ':' && file_end - dot <= 4 && isalpha((unsigned char)dot[1]);
}

size_t name_source_line_at(const char *text)
{
    for (size_t at = strcspn(text, DIGITS), length; text[at]; at += length + strcspn(text + at + length, DIGITS)) {
        length = strspn(text + at, DIGITS);
        if (is_source_line(text, at, length))
            return at;
    }
    return 0;
}

static struct shape shape_of(const char *text)
{
    struct shape shape = {0};
    for (size_t at = strcspn(text, DIGITS); text[at] && shape.count < NUMBERS_MAX; at += strcspn(text + at, DIGITS)) {
        size_t length = strspn(text + at, DIGITS);
        if (!is_source_line(text, at, length) && strncmp(text + at, "0x#", 3) != 0) {
            shape.numbers[shape.count].start = at;
            shape.numbers[shape.count++].length = length;
        }
        at += length;
    }
    return shape;
}

/* Rewrites the text in place, with a mark for each number whose bit is set. */
static void drop_numbers(char *text, const struct shape *shape, uint32_t dropped)
{
    for (size_t index = shape->count; index--;) {
        char *number = text + shape->numbers[index].start, *rest = number + shape->numbers[index].length;
        if (dropped >> index & 1) {
            *number = NUMBER_MARK;
            memmove(number + 1, rest, strlen(rest) + 1);
        }
    }
}

static uint32_t least_values_of_count(const char *text, size_t start)
{
    static const char words[][10] = {"step", "iter", "iteration", "epoch", "batch", "frame", "request", "tick"};
    size_t end = start;
    while (end && strchr(" #_-:=[(", text[end - 1]))
        end--;
    for (size_t index = 0; index < COUNT_OF(words); index++) {
        size_t length = strlen(words[index]);
        if (end >= length && strncasecmp(text + end - length, words[index], length) == 0)
            return LEAST_AFTER_COUNTING_WORD;
    }
    return start && isalpha((unsigned char)text[start - 1]) ? LEAST_IN_WORD : LEAST_ALONE;
}

/* The name in its plain form, on the heap; NULL if it is no text with a digit in it. */
static char *plain_text(struct dictionary *dictionary, name_id id)
{
    const struct entry *entry = dictionary_entry(dictionary, id, ENTRY_TEXT);
    if (!entry || !strpbrk(entry->bytes, DIGITS))
        return NULL;
    char *plain = text_copy(dictionary_text(dictionary, id));
    zone_name_plain(dictionary_text(dictionary, id), plain);
    return plain;
}

static void enrol(struct census *census, name_id id, char *plain, bool is_chosen)
{
    struct shape shape = shape_of(plain);
    if (!shape.count)
        return;
    struct member *member = array_at(&census->members, id);
    struct family fresh = {0};
    for (size_t index = 0; index < shape.count; index++) {
        member->values[index] = hash_bytes(plain + shape.numbers[index].start, shape.numbers[index].length, 0);
        fresh.least[index] = least_values_of_count(plain, shape.numbers[index].start);
    }
    drop_numbers(plain, &shape, UINT32_MAX);
    fresh.key = hash_bytes(plain, strlen(plain), shape.count);
    uint32_t *place = map_add(&census->family_by_key, fresh.key, sizeof *place);
    if (!*place) {
        *array_push(&census->families) = fresh;
        *place = census->families.count;
    }
    member->family = *place;
    census->families.items[*place - 1].members++;
    census->families.items[*place - 1].chosen_members += is_chosen;
}

static void count_first_use(struct census *census, struct family *family, struct member *member)
{
    member->is_used = true;
    for (uint32_t index = 0; index < NUMBERS_MAX && family->least[index]; index++) {
        size_t known = census->values_seen.count;
        (void)map_add(&census->values_seen, key_of_pair(member->family * NUMBERS_MAX + index, member->values[index]),
                      0);
        family->distinct[index] += census->values_seen.count - known;
    }
}

static bool count_use(void *context, struct zone_use use)
{
    struct census *census = context;
    if (!use.is_zone || use.text >= census->members.count || !census->members.items[use.text].family)
        return true;
    struct member *member = &census->members.items[use.text];
    struct family *family = &census->families.items[member->family - 1];
    if (!member->is_used)
        count_first_use(census, family, member);
    const struct member *previous = family->latest_stream == use.stream ? family->latest : NULL;
    family->uses++;
    family->switches += previous != member;
    for (size_t index = 0; previous != member && index < NUMBERS_MAX && family->least[index]; index++) {
        family->changes[index] =
            previous ? family->changes[index] + (previous->values[index] != member->values[index]) : 1;
        family->most_changes[index] = MAX(family->most_changes[index], family->changes[index]);
    }
    family->latest = member;
    family->latest_stream = use.stream;
    return true;
}

static bool recurs(const struct family *family, size_t index)
{
    return 2 * family->most_changes[index] >= 3 * (uint64_t)family->distinct[index];
}

static bool is_count(const struct family *family, size_t index)
{
    uint32_t distinct = family->distinct[index], least = family->least[index];
    if (distinct < 2)
        return false;
    if (family->chosen_members > 1 || (least == LEAST_AFTER_COUNTING_WORD && distinct >= MANY_AFTER_COUNTING_WORD))
        return true;
    bool each_is_repeated = family->uses >= 3 * family->switches; /* as a benchmark repeats "size 1024" */
    return !recurs(family, index) && (distinct >= MANY || (!each_is_repeated && family->most_changes[index] >= least));
}

/* The few names of Python's collector or of PyTorch's backward pass are not worth reading a recording twice. */
static bool may_be_count(const struct family *family)
{
    bool has_enough = family->chosen_members > 1;
    for (size_t index = 0; index < NUMBERS_MAX && family->least[index]; index++)
        has_enough |= family->members >= family->least[index];
    return has_enough && family->members > 1;
}

/* A family that has shown nothing yet gets none, since more of the run may be to come. */
static void give_verdict(struct row_names *names, const struct family *family)
{
    uint32_t dropped = 0;
    bool has_recurred = false;
    for (size_t index = 0; index < NUMBERS_MAX; index++) {
        dropped |= (uint32_t)is_count(family, index) << index;
        has_recurred |= family->distinct[index] > 1 && recurs(family, index);
    }
    if ((dropped || has_recurred) && !map_find(&names->verdicts, family->key))
        *(uint32_t *)map_add(&names->verdicts, family->key, sizeof dropped) = dropped;
}

/* Takes `text`. */
static void assign_row(struct row_names *names, struct map *rows, name_id id, char *text)
{
    name_id *standing = map_add(rows, hash_bytes(text, strlen(text), 0), sizeof *standing);
    if (*standing) {
        *array_at(&names->standing, id) = *standing;
        free(text);
        return;
    }
    *standing = id;
    *(char **)map_add(&names->texts, id, sizeof text) = text;
}

static void assign_rows(struct row_names *names, struct dictionary *dictionary, const struct census *census)
{
    struct map rows = {0};
    for (name_id id = 1; id < dictionary->offsets.count; id++) {
        char *text = plain_text(dictionary, id);
        if (!text)
            continue;
        uint32_t family = id < census->members.count ? census->members.items[id].family : 0;
        const uint32_t *dropped = family ? map_find(&names->verdicts, census->families.items[family - 1].key) : NULL;
        if (dropped) {
            struct shape shape = shape_of(text);
            drop_numbers(text, &shape, *dropped);
        }
        if (strcmp(text, dictionary_text(dictionary, id)) != 0)
            assign_row(names, &rows, id, text);
        else
            free(text);
    }
    map_free(&rows);
}

void row_names_decide(struct row_names *names, struct recording *recording, const char *chosen)
{
    struct dictionary *dictionary = &recording->dictionary;
    struct census census = {0};
    for (name_id id = 1; id < dictionary->offsets.count; id++) {
        char *plain = plain_text(dictionary, id);
        if (plain)
            enrol(&census, id, plain, chosen && zone_name_is_chosen(chosen, dictionary_text(dictionary, id)));
        free(plain);
    }
    /* Settings and threads' names are no reason to read the whole recording twice. */
    array_each (fact, &dictionary->facts) {
        uint32_t family = fact->value < census.members.count ? census.members.items[fact->value].family : 0;
        if (family && census.families.items[family - 1].members)
            census.families.items[family - 1].members--;
    }
    bool needs_verdict = false;
    array_each (family, &census.families)
        needs_verdict |= may_be_count(family) && !map_find(&names->verdicts, family->key);
    if (needs_verdict)
        zone_uses_visit(recording, count_use, &census);
    array_each (family, &census.families)
        give_verdict(names, family);
    map_free(&census.values_seen);
    map_free(&census.family_by_key);
    assign_rows(names, dictionary, &census);
    array_free(&census.members);
    array_free(&census.families);
}

const char *row_names_text(const struct row_names *names, struct dictionary *dictionary, name_id text)
{
    char *const *own = map_find(&names->texts, row_name_of(names, text));
    return own ? *own : dictionary_text(dictionary, text);
}

void row_names_free(struct row_names *names)
{
    char **text;
    map_each (text, &names->texts)
        free(*text);
    map_free(&names->texts);
    map_free(&names->verdicts);
    array_free(&names->standing);
}
