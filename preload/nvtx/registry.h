/* What programs register with NVTX: strings, schemas and counters. Items last for good, survive a fork, and stay out of
 * the dictionary. There is no lock and no malloc. */
#pragma once

#include "core/base.h"

#define REGISTRY_BYTES (128 * MIB)

/* A zeroed item of at most 64 KiB, or NULL if there is no room. */
void *registry_new(size_t size);
/* An item that holds the start of a name; NULL if there is no room. */
const char *registry_copy(const char *name);
/* Lets the item be found, in place of any other with that key. */
void registry_publish(void *item, uint64_t key);
void *registry_find(uint64_t key);
uint64_t registry_key_of(const void *item);
size_t registry_bytes_used(void);

/* A number below REGISTRY_BYTES that stands for an item, and the item for a number; NULL for most wrong ones. */
uint32_t registry_number_of(const void *item);
void *registry_at(uint64_t number);

enum registered_kind { REGISTERED_SCHEMA = 1, REGISTERED_COUNTER };

/* Ids belong to a domain. */
uint64_t registry_key(enum registered_kind kind, uint32_t domain, uint64_t id);
/* The program's own choice of id, or else a new one from the tool's range. */
uint64_t registry_choose_id(uint64_t wish);
