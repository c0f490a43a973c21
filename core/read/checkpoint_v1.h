/* Checkpoints of format version 1 had no sections. */
#pragma once

#include "core/read/archive.h"

/* Rewrites one, which is being loaded, as sections. Sets `failed` if it is cut short. */
void checkpoint_upgrade_v1(struct archive *archive);
