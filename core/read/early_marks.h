/* `zprof control` puts a mark into the companion while the process has no recording of its own. */
#pragma once

#include "core/read/recording.h"

/* Moves such marks from the recording's companion, if it has one, to before the recording's own. */
void early_marks_adopt(struct recording *recording);
