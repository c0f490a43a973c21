#include "sinks/replay/places.h"

#include <string.h>

#define PLACES_MAX 100000

static uint64_t hash_step(uint64_t hash, uint32_t high, uint32_t low)
{
    hash = (hash ^ key_of_pair(high, low)) * UINT64_C(0xd6e8feb86659fd93);
    return hash ^ hash >> 32;
}

/* By its fields, since the caller has just stored them, and a wider load would have to wait. */
static uint64_t hash_of(const struct place_key *key)
{
    _Static_assert(sizeof *key == 32, "every field is hashed");
    uint64_t hash = hash_step(0, key->owner, key->zone);
    hash = hash_step(hash, key->within, key->name);
    hash = hash_step(hash, key->changes, key->fixes);
    return hash_step(hash, (uint32_t)key->kind << 16 | key->sampled, key->cause);
}

place_id places_find(const struct places *places, const struct place_key *key)
{
    const place_id *place = map_find(&places->index, hash_of(key));
    return place ? *place : 0;
}

place_id places_add(struct places *places, struct place_key key, const char *name, double factor)
{
    if (!places->all.count)
        *array_push(&places->all) = (struct place){{.kind = STEP_GAP}, text_copy("(unknown)"), .factor = 1};
    if (places->all.count >= PLACES_MAX) {
        key = (struct place_key){.owner = key.owner, .fixes = key.fixes, .kind = key.kind, .name = UINT32_MAX};
        name = "(other)";
        factor = 1;
    }
    place_id *place = map_add(&places->index, hash_of(&key), sizeof *place);
    if (!*place) {
        *place = places->all.count;
        struct place *new = array_push(&places->all);
        *new = (struct place){key, name ? text_copy(name) : NULL, .factor = factor, .stack_factor = 1};
        new->further_fixes = places->further_fixes_of(new);
    }
    return *place;
}

void places_free(struct places *places)
{
    array_each (place, &places->all) {
        free(place->name);
        free(place->caller);
    }
    array_free(&places->all);
    map_free(&places->index);
}

static int compare_pieces(const void *left, const void *right)
{
    const struct piece *a = left, *b = right;
    return a->ns != b->ns ? COMPARE(b->ns, a->ns) : COMPARE(a->place, b->place);
}

void pieces_sort(pieces *list)
{
    array_sort(list, compare_pieces);
}
