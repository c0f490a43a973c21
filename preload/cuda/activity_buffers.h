/* The memory that CUPTI writes records into. It is reused, since the page faults of a fresh buffer cost the launching
 * thread more than all else that zprof does. There is no lock. */
#pragma once

#include "core/base.h"

/* Small, since a buffer is withheld while any of its work runs, and a killed run loses what is withheld. */
#define BUFFER_BYTES MIB

/* NULL if there is no memory, or 4,096 are out. */
uint8_t *buffer_lend(void);
bool buffer_is_lent(const uint8_t *buffer);
void buffer_take_back(uint8_t *buffer);
unsigned buffers_lent(void);
