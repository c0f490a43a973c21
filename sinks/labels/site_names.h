/* Names for the call sites that preload/sites/capture.h recorded. */
#pragma once

#include "core/read/dictionary.h"
#include "sinks/tables/report_data.h"

struct site_resolver;

/* For one dictionary, which must outlive it. Nothing is opened until a site is described. */
struct site_resolver *site_resolver_new(struct dictionary *dictionary);
/* Accepts NULL. */
void site_resolver_free(struct site_resolver *resolver);

/* NULL if the id is 0 or no site. Its place is the innermost frame that is the user's and not CUDA's. Its text is
 * "upload (main.cu:42)", or else "upload (app+0x1234)" or "app+0x1234". Sites with one text and file share a row, which
 * `described` remembers for all dictionaries. */
struct report_site *site_describe(struct site_resolver *resolver, name_id site, struct arena *arena,
                                  struct map *described);
