/* A rule looks for one kind of finding. It is one file, which ends with FINDING_RULE(...), and docs/analysis.md lists
 * it. If it has a saving, it also has a row in sinks/replay/fixes.h. */
#pragma once

#include "sinks/findings/evidence.h"

/* A finding that saves nearly as much as a broader one is that one told more exactly. */
#define ALIKE 0.7
#define VERY_ALIKE 0.9

struct finding {
    enum fix fix;
    enum phase phase;    /* it starts as the rule's */
    double saving_ns;    /* it starts as what the fix saves there; NaN if that is not known */
    double time_ns;      /* that the finding is about */
    const char *message; /* in the context's arena */
    const char *advice;  /* NULL for the rule's */
    const char *title;   /* NULL for the kind, in words */
    const char *place;   /* NULL for that of the first evidence */
    evidence_list evidence;
    bool leads;      /* it comes before the causes */
    text_list alarm; /* sentences that are the whole of the report's opening, and then the message too */
};

struct finding_rule {
    char kind[24];
    const char *advice;
    /* Returns whether there is such a finding. */
    bool (*find)(const struct finding_context *context, struct finding *finding);
    /* Those nearer to a root cause have less. It settles which of two explains a third, and which of equals is first.
     */
    int order;
    bool is_of_startup;
    bool is_urgent;   /* it needs no replay, and goes before any saving. Its order is negative */
    bool is_estimate; /* its saving rests on an assumption about code that did not run */
    enum fix fix;     /* FIX_NOTHING if it has no saving */
    /* Whether the fix removes a place's time, beyond what the replay itself marks for it. May be NULL. */
    bool (*removes)(const struct place *place);
    /* The broader kinds that become part of this one, if both save about as much. */
    struct explained {
        char kind[24];
        float least_ratio;
        bool needs_one_place; /* and may then save any less */
        bool needs_a_zone;    /* in this one's evidence */
    } explains[4];
};

#define FINDING_RULE(name, ...)                                                                                 \
    static const struct finding_rule name##_rule = {#name, __VA_ARGS__};                                        \
    static const struct finding_rule *const name##_rule_entry __attribute__((section("finding_rules"), used)) = \
        &name##_rule

/* For the replay. */
fix_set rules_fixes_that_remove(const struct place *place);
/* Gives the report its findings, the largest saving first. */
void rules_apply(const struct finding_context *context);

/* --- What several rules do --- */

/* Returns whether the saving is this share of the steady state. If so, sets the time, and gathers the evidence. */
bool finding_weigh(const struct finding_context *context, struct finding *finding, enum measure measure, double share);
/* Sets the time and the evidence from the calls that the fix is about. Returns whether there are any. */
bool finding_weigh_calls(const struct finding_context *context, struct finding *finding);
