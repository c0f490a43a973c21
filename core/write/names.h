/* The dictionary on the writing side: each distinct name is stored once, before any event uses it. Any thread may
 * call these, from signal handlers too; only a new entry takes a lock. */
#pragma once

#include "core/format.h"

/* The ids from here on are for the marks of `zprof control`. */
#define FIRST_CONTROL_NAME (NAME_TABLE_FULL - 256)

/* NULL is "(null)". A longer text than NAME_MAX_BYTES is cut and counted. Never 0. */
name_id name_of_text(const char *text);
/* For an argument's text. A new one is refused once the dictionary is half full, so that names keep their room. */
name_id name_of_value(const char *text);
name_id name_of_symbol(const char *mangled);
name_id name_of_label(struct label label);
name_id name_of_bytes(enum entry_kind kind, const void *bytes, size_t size);

void fact_set(enum fact_subject subject, uint64_t key, const char *value);
void fact_set_name(enum fact_subject subject, uint64_t key, name_id value);

/* NULL if there is no such id. */
const struct entry *names_entry(name_id id);
/* Writes the entries so far into the new recording, and every later one as it comes. */
int names_store(void);
/* The child keeps its ids, since programs cache them. */
void names_after_fork(void);
