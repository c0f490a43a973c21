#include "core/format.h"

#include <string.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "records are stored as they lie in memory");
_Static_assert(sizeof(struct block) == 120 && sizeof(struct state_identity) == 96, "the format has changed");

const char *const loss_keys[LOSS_KINDS] = {
    [LOSS_DROPPED] = "dropped",
    [LOSS_UNMATCHED_ENDS] = "unmatched_ends",
    [LOSS_TOO_DEEP] = "zones_too_deep",
    [LOSS_NAMES_CUT] = "names_cut",
    [LOSS_NAMES_UNSTORED] = "names_unstored",
    [LOSS_GPU_DROPPED] = "gpu_records_dropped",
    [LOSS_GPU_BAD_TIMES] = "gpu_bad_timestamps",
    [LOSS_GPU_MISSING] = "gpu_records_missing",
};

const char *const loss_phrases[LOSS_KINDS] = {
    [LOSS_DROPPED] = "events dropped",
    [LOSS_UNMATCHED_ENDS] = "ends without a begin",
    [LOSS_TOO_DEEP] = "zones nested too deeply",
    [LOSS_NAMES_CUT] = "over-long names cut",
    [LOSS_NAMES_UNSTORED] = "names not stored",
    [LOSS_GPU_DROPPED] = "GPU records that CUPTI dropped",
    [LOSS_GPU_BAD_TIMES] = "GPU records with bad times",
    [LOSS_GPU_MISSING] = "launches with no GPU record",
};

uint32_t checksum(const void *bytes, size_t size)
{
    return (uint32_t)XXH3_64bits(bytes, size);
}

uint64_t hash_bytes(const void *bytes, size_t size, uint64_t seed)
{
    return XXH3_64bits_withSeed(bytes, size, seed);
}

void state_identity_seal(struct state_identity *identity)
{
    memcpy(identity->magic, STATE_MAGIC, sizeof identity->magic);
    identity->version = RECORDING_VERSION;
    identity->version_inverted = ~identity->version;
    identity->checksum = checksum(identity, offsetof(struct state_identity, checksum));
}

bool state_identity_is_intact(const struct state_identity *identity)
{
    return identity->checksum == checksum(identity, offsetof(struct state_identity, checksum));
}

struct stored_sample clock_sample_seal(struct clock_sample sample)
{
    return (struct stored_sample){sample, checksum(&sample, sizeof sample)};
}

uint32_t entry_checksum(const struct entry *entry)
{
    const char *start = (const char *)entry + offsetof(struct entry, id);
    return checksum(start, entry->bytes + entry->size - start);
}

void block_add_checksums(struct block *block)
{
    block->records_checksum = checksum(block->records, block->size);
    block->header_checksum = checksum(block, offsetof(struct block, header_checksum));
}

bool block_header_is_intact(const struct block *block)
{
    return block->magic == BLOCK_MAGIC && block->size <= BLOCK_CAPACITY &&
           block->header_checksum == checksum(block, offsetof(struct block, header_checksum));
}
