/* Whether a job was stuck when it was last seen, and who the others waited for. */
#pragma once

#include "sinks/analyses/stands.h"

/* Fills the report's `stall`, if there is one. */
void stall_describe(const struct stands *stands, struct report_data *data);
