/* The report's tables of functions, of waits, and of where sampled threads stood. */
#pragma once

#include "sinks/views/view.h"

void samples_show(struct view *view);
