/* What a trace says beside its events, in its top-level fields and its names of tracks. */
#pragma once

#include "core/import/model.h"

/* The field as a number from 0 up; 0 if it is anything else. Tools write 7 as 7.0 or "7" too. */
uint64_t field_count(const json_t *object, const char *key);
/* The field as text; "" if it is anything else. */
const char *field_text(const json_t *object, const char *key);

/* Comes once the process's streams are written. */
void import_write_facts(struct import *import, struct imported_process *process);
