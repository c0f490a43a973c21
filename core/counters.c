#include "core/counters.h"

#include <ctype.h>
#include <jansson.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#define NEAREST_KEYS 3
#define WORD_MAX 40
#define LONGEST_INTERVAL_NS (3600 * NS_PER_SECOND)

#define DEFINITION(constant, ...) {__VA_ARGS__},
const struct counter_definition counter_definitions[COUNTER_KEYS] = {DEVICE_COUNTERS(DEFINITION)
                                                                         HARDWARE_COUNTERS(DEFINITION)};

const char *counter_group_of(enum counter_key key)
{
    return COUNTER_BIT(key) & COUNTERS_OF_DEVICE ? "device" : "hardware";
}

/* How many neighbouring letters the two have in common, for their length: this forgives slips and missing parts. */
static double likeness(const char *word, const char *key)
{
    int shared = 0;
    for (const char *pair = word; pair[0] && pair[1]; pair++)
        shared += strstr(key, (char[]){pair[0], pair[1], '\0'}) != NULL;
    return shared / (double)(strlen(word) + strlen(key));
}

static void name_nearest(const char *word, char fault[COUNTERS_FAULT_MAX])
{
    int length = snprintf(fault, COUNTERS_FAULT_MAX, "there is no counter \"%s\"; the nearest keys are", word);
    counter_set named = 0;
    for (int place = 0; place < NEAREST_KEYS; place++) {
        enum counter_key best = 0;
        double most = -1;
        for (enum counter_key key = 0; key < COUNTER_KEYS; key++) {
            double alike = named & COUNTER_BIT(key) ? -1 : likeness(word, counter_definitions[key].key);
            best = alike > most ? key : best;
            most = MAX(most, alike);
        }
        named |= COUNTER_BIT(best);
        length += snprintf(fault + length, COUNTERS_FAULT_MAX - length, "%s %s", place ? "," : "",
                           counter_definitions[best].key);
    }
    snprintf(fault + length, COUNTERS_FAULT_MAX - length, " (zprof doctor lists all)");
}

static counter_set set_of_word(const char *word)
{
    for (enum counter_key key = 0; key < COUNTER_KEYS; key++) {
        if (strcmp(word, counter_definitions[key].key) == 0)
            return COUNTER_BIT(key);
    }
    if (strcmp(word, "hardware") == 0)
        return COUNTERS_ALL;
    return strcmp(word, "device") == 0 ? COUNTERS_OF_DEVICE : 0;
}

bool counters_parse(const char *text, counter_set *chosen, char fault[COUNTERS_FAULT_MAX])
{
    static const char separators[] = ", \t\r\n";
    *chosen = 0;
    for (text += strspn(text, separators); *text; text += strspn(text, separators)) {
        char word[WORD_MAX + 1] = "";
        size_t length = strcspn(text, separators);
        for (size_t index = 0; index < MIN(length, WORD_MAX); index++)
            word[index] = (char)tolower((unsigned char)text[index]);
        text += length;
        *chosen |= set_of_word(word);
        if (!set_of_word(word) && strcmp(word, "off") != 0) {
            name_nearest(word, fault);
            return false;
        }
    }
    return true;
}

char *counters_list_json(void)
{
    json_t *list = json_array();
    for (enum counter_key key = 0; key < COUNTER_KEYS; key++) {
        const struct counter_definition *counter = &counter_definitions[key];
        json_array_append_new(list, json_pack("{ss ss ss ss}", "key", counter->key, "group", counter_group_of(key),
                                              "unit", counter->unit, "meaning", counter->meaning));
    }
    char *text = json_dumps(list, 0);
    json_decref(list);
    return text;
}

static size_t prefix_size(uint32_t type)
{
    return type == RECORD_HARDWARE_COUNTERS ? sizeof(uint64_t) : sizeof(uint32_t);
}

size_t counter_reading_pack(enum record_type type, uint64_t tick, const struct counter_reading *reading,
                            uint8_t body[COUNTER_BODY_MAX])
{
    uint64_t prefix = type == RECORD_HARDWARE_COUNTERS ? tick : 0;
    uint8_t *next = mempcpy(body, &prefix, prefix_size(type));
    next = mempcpy(next, reading, offsetof(struct counter_reading, values));
    for (enum counter_key key = 0; key < COUNTER_KEYS; key++) {
        if (reading->present & COUNTER_BIT(key))
            next = mempcpy(next, &reading->values[key], sizeof(float));
    }
    return next - body;
}

bool counter_reading_unpack(uint32_t type, const void *body, size_t size, struct counter_reading *reading)
{
    size_t offset = prefix_size(type) + offsetof(struct counter_reading, values);
    if ((type != RECORD_DEVICE_COUNTERS && type != RECORD_HARDWARE_COUNTERS) || size < offset)
        return false;
    *reading = (struct counter_reading){0};
    memcpy(reading, (const uint8_t *)body + prefix_size(type), offsetof(struct counter_reading, values));
    reading->present &= COUNTERS_ALL;
    for (enum counter_key key = 0; key < COUNTER_KEYS; key++) {
        if (!(reading->present & COUNTER_BIT(key)))
            continue;
        if (offset + sizeof(float) > size)
            return false;
        memcpy(&reading->values[key], (const uint8_t *)body + offset, sizeof(float));
        offset += sizeof(float);
        if (!isfinite(reading->values[key]))
            return false;
    }
    return reading->duration_ns <= LONGEST_INTERVAL_NS;
}
