/* Reads the name, the attributes and the arguments of a zone, a range or a mark. */
#pragma once

#include "core/import/model.h"

void import_annotation(struct import *import, struct event *event);
/* The flags that zprof writes as arguments. */
uint8_t import_flags(const struct value *arguments);
/* The argument of that key among those that were kept; PAYLOAD_NONE if there is none. */
struct payload import_kept_argument(const struct import *import, const struct annotation_detail *detail,
                                    const char *key);
