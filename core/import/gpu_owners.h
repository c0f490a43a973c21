/* A Chrome trace draws each GPU as a process. This gives its work to the process that launched it. */
#pragma once

#include "core/import/model.h"

void import_give_gpus_to_owners(struct import *import);
