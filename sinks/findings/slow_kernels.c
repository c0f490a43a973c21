/* Kernels that take longer than their work needs. sinks/replay/waste.c says by how much. */
#include "sinks/findings/rule.h"
#include "sinks/findings/users_code.h"

#include "sinks/labels/operator_costs.h"

#define USE_HALF "Use half precision (torch.autocast)."

/* A backward pass only mirrors the code that has to change. NULL if the largest place will do. */
static const char *word_forward_place(const struct finding_context *context, evidence_list places)
{
    places = evidence_to_show(context->arena, places);
    bool mirrors = places.count > 1 && strcasestr(zone_name_at(&places.items[0]->zone, 0), "backward") &&
                   places.items[1]->time_ns > places.items[0]->time_ns / 3;
    return mirrors ? evidence_words(context->arena, places.items[1]) : NULL;
}

/* Fewer launches also help a program that is bound by those, but that is for launch_bound to say. */
static bool weigh(const struct finding_context *context, struct finding *finding)
{
    if (!context_is_worth(context, PHASE_STEADY, finding->saving_ns, LEAST_SHARE))
        return false;
    finding->evidence = evidence_in_users_code(context, finding->fix);
    finding->time_ns = list_total(&finding->evidence, time_ns);
    finding->place = word_forward_place(context, finding->evidence);
    return context_is_worth(context, PHASE_STEADY, finding->time_ns, LEAST_SHARE / 2) &&
           finding->time_ns >= finding->saving_ns / 2;
}

/* The time of all kernels with the flaw, as a share of all kernels' time. */
static double share_with(const struct finding_context *context, enum kernel_flaw flaw)
{
    double ns = 0;
    list_each (kernel, &context->data->kernels)
        ns += strcmp(kernel->flaw, kernel_flaw_name(flaw)) == 0 ? kernel->flaw_ns : 0;
    return ns / list_total(&context->data->kernels, own.time.total_ns);
}

static bool find_unfused(const struct finding_context *context, struct finding *finding)
{
    if (!weigh(context, finding))
        return false;
    finding->message = arena_format(
        context->arena, "%s of the kernels' time goes to simple operators that each pass over memory alone.",
        scaled_share(share_with(context, FLAW_UNFUSED)).text);
    return true;
}

FINDING_RULE(unfused_kernels, "Fuse them with torch.compile, a fused operator, or an optimizer's fused=True.",
             find_unfused, .order = 130, .fix = FIX_FUSING, .is_estimate = true);

/* NULL where TF32 would not help, or the GPU is not known. */
static const char *word_tf32(const struct finding_context *context)
{
    double saving_ns = context_saving(context, PHASE_STEADY, FIX_TF32);
    if (!context_is_worth(context, PHASE_STEADY, saving_ns, LEAST_SHARE))
        return NULL;
    return arena_format(context->arena, USE_HALF " Allowing TF32 instead keeps the type, and saves %s.",
                        context_steady_share(context, saving_ns).text);
}

static const char *word_padding(const struct finding_context *context)
{
    list_each (row, &context->data->operators) {
        double side = operator_odd_side(row->name, row->inputs);
        if (side > 0)
            return arena_format(context->arena, "Pad sides such as %.0f to a multiple of 8.", side);
    }
    return "Pad the matrices' sides and the channels to a multiple of 8.";
}

static bool find_slow_precision(const struct finding_context *context, struct finding *finding)
{
    if (!weigh(context, finding))
        return false;
    double floats = share_with(context, FLAW_FLOAT), doubles = share_with(context, FLAW_DOUBLE);
    double widths = share_with(context, FLAW_WIDTH);
    const char *reason = "run in float32 without the tensor cores";
    if (widths > fmax(floats, doubles)) {
        reason = "have widths that the tensor cores cannot use well";
        finding->title = "Odd widths";
        finding->advice = word_padding(context);
    } else if (doubles > floats) {
        reason = "run in float64";
        finding->advice = "Convert the model and its inputs to float32 or bfloat16. NumPy's arrays are float64.";
    } else {
        finding->advice = word_tf32(context);
    }
    finding->message = arena_format(context->arena, "%s of the kernels' time goes to products that %s.",
                                    scaled_share(fmax(widths, fmax(floats, doubles))).text, reason);
    return true;
}

FINDING_RULE(slow_precision, USE_HALF, find_slow_precision, .order = 131, .fix = FIX_TENSOR_CORES, .is_estimate = true);

static bool find_layout(const struct finding_context *context, struct finding *finding)
{
    if (!weigh(context, finding))
        return false;
    finding->message =
        arena_format(context->arena, "%s of the kernels' time goes to reordering channels around convolutions.",
                     scaled_share(share_with(context, FLAW_LAYOUT)).text);
    return true;
}

FINDING_RULE(layout_conversions, "Give the model and its inputs memory_format=torch.channels_last.", find_layout,
             .order = 132, .fix = FIX_LAYOUT, .is_estimate = true);
