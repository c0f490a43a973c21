/* Names for the call sites that preload/sites/capture.h recorded. */
#pragma once

#include "core/read/dictionary.h"

#include <jansson.h>

struct site_resolver;

/* For one dictionary, which must outlive it. Nothing is opened until a site is described. */
struct site_resolver *site_resolver_new(struct dictionary *dictionary);
/* Accepts NULL. */
void site_resolver_free(struct site_resolver *resolver);

/* A new object, or NULL if the id is 0 or no site:
 *
 *     {"text": "upload (main.cu:42)", "function": "upload", "file": "/src/main.cu", "line": 42,
 *      "frames": [{"module": "/bin/app", "build_id": "9f3c", "offset": 4660, "function": ..., "file": ..., "line": ...,
 *                  "inlined": false}],
 *      "python_frames": [{"function": "step", "file": "/src/train.py", "line": 7}]}
 *
 * The top level is the innermost frame that is the user's and not CUDA's. What is unknown is null; `text` then falls
 * back to "upload (app+0x1234)" and to "app+0x1234". Sites that differ only in their outer frames share a `text`. */
json_t *site_describe(struct site_resolver *resolver, name_id site);
