/* What findings and the summary are made from, and the means of making one. docs/analysis.md states their rules. */
#pragma once

#include "sinks/replay/results.h"
#include "sinks/report/fields.h"
#include "sinks/text/wording.h"

/* A fix that saves less of its phase than this is no finding. */
#define LEAST_SHARE 0.05

struct finding_context {
    const struct report *report;
    json_t *document, *findings;
    const struct rank_group *group;
    const struct replay_totals *totals; /* of the process that the report speaks of */
    double work_ns;                     /* sampled in all processes */
};

enum measure { BY_PATH, BY_IDLE, BY_CALLS, BY_WORK_ASIDE, BY_SELF };

/* Time by place: [{"zone", "name", "calls", "time_ns"}], the most first. `accepts` is given `wanted`. */
json_t *context_places(const struct finding_context *context, enum phase phase, enum measure measure,
                       bool (*accepts)(const struct place *, unsigned fixes, unsigned wanted), unsigned wanted);
/* The same for places whose time the fix would remove. */
json_t *context_places_to_fix(const struct finding_context *context, enum phase phase, enum measure measure,
                              enum fix fix);
/* Replaces many small places with the few zones that hold most of their time. Takes the list. */
json_t *places_gathered(json_t *places);
/* Adds up places of one name, whatever their zone. Leaves the list as it is. */
json_t *places_by_name(const json_t *places);
double places_total(const json_t *places, const char *key);
/* As "cudaFree in step > solve"; on the heap, and empty for no place. */
char *place_text(const json_t *place);
json_t *context_evidence(const struct finding_context *context, const struct place *place, double calls, double ns);
json_t *evidence_item(json_t *zone, const char *name, const char *site, double calls, double ns);

/* NaN if the replay cannot tell. */
double context_saving(const struct finding_context *context, enum phase phase, enum fix fix);
bool context_is_worth(const struct finding_context *context, enum phase phase, double saving_ns, double share);
/* "a frame" or "in all", and a figure of the steady state divided to match. */
const char *context_unit(const struct finding_context *context);
double context_per_unit(const struct finding_context *context, double amount);

struct finding {
    const char *kind, *advice;
    char *message;    /* on the heap; taken */
    char *place;      /* likewise; NULL for that of the first evidence */
    json_t *evidence; /* taken */
    double time_ns, saving_ns;
    enum phase phase;
};

json_t *context_add(const struct finding_context *context, struct finding finding);
json_t *json_whole(double value);
