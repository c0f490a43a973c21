/* Numbers and names as people read them. */
#pragma once

#include "sinks/tables/rows.h"

/* Returned by value, so that `scaled_time(ns).text` can be an argument. NaN, for what was not measured, gives "-". */
struct scaled {
    char text[32];
};

struct scaled scaled_time(double ns);       /* "12.3 ms" */
struct scaled scaled_bytes(double bytes);   /* "1.50 MiB" */
struct scaled scaled_rate(double bytes);    /* of bytes a second: "12.3 GB/s" */
struct scaled scaled_count(double count);   /* "12,345", and from ten million "12.3M" */
struct scaled scaled_share(double share);   /* 0.123 gives "12%" */
struct scaled scaled_number(double number); /* three digits: "59.9" */

static inline const char *plural_ending(double count)
{
    return count == 1 ? "" : "s";
}

/* Safe for a terminal: control characters and changes of direction are spelt out, as in \n, \x1b and \u202e. On the
 * heap. */
char *name_for_terminal(const char *name);
/* A zone's path, "step > solve", unescaped; "(no zone)" if it is empty. */
const char *path_words(struct arena *arena, const text_list *path);

/* Its innermost few names say enough. */
const char *short_path_words(struct arena *arena, const text_list *path);
/* With spaces between. */
const char *sentences_joined(struct arena *arena, const text_list *sentences);
/* "train_step (train.py:51)". The file may be empty, and the line NaN. */
const char *function_words(struct arena *arena, const char *name, const char *file, double line);

/* The columns that text from name_for_terminal() takes. */
size_t text_width(const char *text);
/* How many bytes of it fit in `width` columns. */
size_t text_fitting(const char *text, size_t width);
