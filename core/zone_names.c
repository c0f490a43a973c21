#include "core/zone_names.h"

#include "core/records.h"

#include <string.h>

#define DIGITS "0123456789"
#define SHORTEST_ADDRESS 6
#define PROFILER_STEP "ProfilerStep"

static char lower(char letter)
{
    return letter >= 'A' && letter <= 'Z' ? (char)(letter - 'A' + 'a') : letter;
}

static const char *next_character(const char *text)
{
    while ((*++text & 0xc0) == 0x80)
        ;
    return text;
}

static bool matches_part(const char *pattern, const char *pattern_end, const char *text, const char *text_end)
{
    const char *after_star = NULL, *resumed = NULL;
    while (text < text_end) {
        char wanted = pattern < pattern_end ? *pattern : '\0';
        if (wanted == '*') {
            after_star = ++pattern;
            resumed = text;
        } else if (wanted == '?' || (wanted == NUMBER_MARK && strchr(DIGITS, *text))) {
            text = wanted == '?' ? next_character(text) : text + strspn(text, DIGITS);
            pattern++;
        } else if (lower(wanted) == lower(*text)) {
            text++;
            pattern++;
        } else if (after_star) {
            pattern = after_star;
            text = resumed = next_character(resumed);
        } else {
            return false;
        }
    }
    while (pattern < pattern_end && *pattern == '*')
        pattern++;
    return pattern == pattern_end;
}

bool pattern_matches(const char *pattern, size_t length, const char *text)
{
    return matches_part(pattern, pattern + length, text, text + strlen(text));
}

static const char *before_sequence_numbers(const char *text)
{
    const char *sequence = strstr(text, ", seq = "), *operation = strstr(text, ", op_id = ");
    return sequence && (!operation || sequence < operation) ? sequence : operation ? operation : text + strlen(text);
}

bool zone_name_is_chosen(const char *pattern, const char *text)
{
    const char *pattern_end = pattern + strlen(pattern), *end = before_sequence_numbers(text), *number = end;
    while (number > text && strchr(DIGITS, number[-1]))
        number--;
    const char *word_end = number;
    while (number < end && word_end > text && strchr(" #_-:=", word_end[-1]))
        word_end--;
    return pattern_matches(pattern, pattern_end - pattern, text) || matches_part(pattern, pattern_end, text, end) ||
           (word_end < number && matches_part(pattern, pattern_end, text, word_end));
}

bool zone_name_plain(const char *text, char *plain)
{
    const char *end = before_sequence_numbers(text);
    size_t step = strlen(PROFILER_STEP);
    if (!strncmp(text, PROFILER_STEP "#", step + 1) && text + step + 1 + strspn(text + step + 1, DIGITS) == end)
        end = text + step;
    bool differs = *end;
    while (text < end) {
        size_t digits = text[0] == '0' && text[1] == 'x' ? strspn(text + 2, DIGITS "abcdefABCDEF") : 0;
        if (digits < SHORTEST_ADDRESS) {
            *plain++ = *text++;
            continue;
        }
        plain = stpcpy(plain, "0x#");
        text += 2 + digits;
        differs = true;
    }
    *plain = '\0';
    return differs;
}

bool zone_name_is_in_row(const char *row, const char *text)
{
    char plain[3 * NAME_MAX_BYTES + 1] = ""; /* repairing UTF-8 can treble a name */
    if (strlen(text) >= sizeof plain)
        return strcmp(row, text) == 0;
    zone_name_plain(text, plain);
    for (text = plain; *row; row++) {
        size_t digits = *row == NUMBER_MARK ? strspn(text, DIGITS) : 0;
        if (!digits && *text != *row)
            return false;
        text += MAX(digits, 1);
    }
    return !*text;
}
