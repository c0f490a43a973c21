/* Reads an .xplane.pb, the profile that JAX and TensorFlow save, as the events that its JSON would have had. */
#pragma once

#include "core/import/model.h"

/* It may be compressed with gzip. Returns false after a one-line message. */
bool import_read_xplane(struct import *import);
