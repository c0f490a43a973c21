/* The Python frames of a call site. */
#pragma once

#include "core/python.h"
#include "core/site_format.h"

/* Looks for an interpreter of a known version in this process. It takes the loader's lock. */
void python_frames_init(void);
/* Of the calling thread, which need not hold the GIL. Returns how many there are. */
size_t python_frames_capture(struct site_frame frames[SITE_MAX_PYTHON_FRAMES]);
/* This thread's frames as they are, innermost first. */
size_t python_frames_walk(struct python_frame *frames, size_t most);
/* The innermost of the user's own, as "forward (model.py:12)"; 0 if there is none. */
name_id python_frames_users_line(void);
