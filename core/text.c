#include "core/text.h"

#include "core/containers.h"

#include <jansson.h>
#include <string.h>

#define REPLACEMENT_CHARACTER "\xef\xbf\xbd"
#define LONGEST_CHARACTER 4

/* jansson is the judge, since it must accept the result. libc's decoders follow the host's locale. */
static bool is_valid(const char *text, size_t size)
{
    json_t *string = json_stringn(text, size);
    bool valid = string != NULL;
    json_decref(string);
    return valid;
}

char *text_repair(const char *text)
{
    size_t left = strlen(text);
    if (is_valid(text, left))
        return NULL;
    char *repaired = memory_new(left * strlen(REPLACEMENT_CHARACTER) + 1), *next = repaired;
    while (left) {
        size_t size = 1;
        while (size <= MIN(left, LONGEST_CHARACTER) && !is_valid(text, size))
            size++;
        if (size <= MIN(left, LONGEST_CHARACTER)) {
            next = mempcpy(next, text, size);
        } else {
            next = stpcpy(next, REPLACEMENT_CHARACTER);
            size = 1;
        }
        text += size;
        left -= size;
    }
    return repaired;
}

char *text_copy_valid(const char *text)
{
    char *repaired = text_repair(text);
    return repaired ? repaired : text_copy(text);
}

bool text_names_function(const char *wanted, const char *text)
{
    size_t length = strlen(wanted);
    int nesting = 0;
    for (const char *start = text; *start; start++) {
        bool starts_word = start == text || start[-1] == ' ' || start[-1] == ':';
        if (!nesting && starts_word && strncasecmp(start, wanted, length) == 0 && strchr("<(", start[length]))
            return true;
        nesting += (*start == '<' || *start == '(') - (*start == '>' || *start == ')');
    }
    return false;
}
