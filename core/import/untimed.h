/* CUPTI gives the time 0 to a record that it could not time, which would make a run of milliseconds last decades. */
#pragma once

#include "core/import/model.h"

/* Leaves out and counts such events of other tools' traces, once GPU records are with their owners. */
void import_drop_untimed(struct import *import);
