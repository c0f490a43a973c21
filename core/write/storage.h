/* This process's recording directory and its state file. Call these under a host guard; errors are negative errno. */
#pragma once

#include "core/format.h"

#include <sys/types.h>

/* These keep the state file's figures, which are in ordinary memory while there is none. They need no guard. */
void loss_count(enum loss loss, int64_t count);
/* By enum loss. */
const uint64_t *storage_losses(void);
void storage_count_drained(uint64_t bytes);
/* The capture window opens or closes. One caller at a time. */
void storage_note_window(bool opens, uint64_t tick);
/* The process is exiting normally. */
void storage_note_end(void);
bool storage_has_ended(void);
void storage_set_exported(bool is_exported);

/* Builds the recording under a scratch name in the folder of `beside`, so that nobody sees it without its lock and its
 * names. `finish` stores those, calls storage_take_name() until it is content, and returns 0 or why it gave up.
 * Called again, it makes a recording in the place of one that was removed. */
int storage_create(const char *beside, int (*finish)(void));
/* Returns -EEXIST if a live process, or any that began after `run_start_ns`, has that path. An earlier run's recording
 * is moved aside. */
int storage_take_name(const char *path, int64_t run_start_ns);
/* Frees the name of a recording, or of a folder of them, whose owner began before `run_start_ns` and is dead. */
bool storage_move_earlier_run_aside(const char *path, int64_t run_start_ns);
/* "" while there is no recording. */
const char *storage_path(void);
/* Whether someone has deleted the recording. One caller at a time. */
bool storage_is_removed(void);
/* Whether any block has gone from a ring to a segment. */
bool storage_has_drained(void);
bool storage_is_being_read(void);
/* Opens a file of the recording afresh, since hosts close and reuse descriptors. */
int storage_open(const char *name, int flags);
/* Extends a file, which may be new, by `size` bytes from `offset`, and maps those, shared. Returns NULL and sets
 * `error` on failure. */
void *storage_map_end(const char *name, uint64_t offset, size_t size, int *error);
/* For when the recording's path will be out of reach: keeps a copy of a descriptor of its directory. */
void storage_hold(int directory);
/* That copy, or -1. */
int storage_held_descriptor(void);
void storage_change_owner(int directory, uid_t user);
/* Cuts a mapping off from its file but leaves it writable, in case a fork interrupted a store to it. */
void storage_disown(void *mapping, size_t size);
/* Deletes the recording, unless another process is reading it. */
void storage_remove(void);
void storage_after_fork(void);

/* Adds a clock sample if one is due. Cheap, and needs no guard. */
void storage_sample_clock(uint64_t tick);
/* The rate as of the last sample. */
double storage_ns_per_tick(void);
