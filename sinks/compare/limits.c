/* Holds the current runs to the budget's absolute limits. */
#include "sinks/compare/check.h"
#include "sinks/compare/statistics.h"

/* NaN if it was not measured. */
static double figure_in_run(const struct check *check, const struct limit *limit, const struct run *run)
{
    if (limit->figure >= FIRST_COUNT)
        return subject_count(&check->compared, limit->subject, run, limit->figure);
    struct sample sample;
    if (subject_time(limit->subject, run, limit->figure, &sample))
        return limit->statistic == P95 ? sample.p95 : sample.median;
    bool had_none = limit->figure == GPU_TIME && !isnan(total_in(run, frame_of(&check->compared), GPU_TIME));
    return had_none ? 0 : NAN;
}

void limits_enforce(struct check *check)
{
    array_each (limit, &check->limits) {
        numbers figures = {0};
        array_each (run, &check->compared.runs[CURRENT]) {
            double figure = figure_in_run(check, limit, run);
            if (!isnan(figure))
                *array_push(&figures) = figure;
        }
        double figure = numbers_quantile(&figures, 0.5);
        array_free(&figures);
        if (isnan(figure))
            check_obstruct(check, "%s limits a figure that the current runs did not measure.", limit->place);
        else
            *array_push(&check->findings) = (struct finding){.verdict = figure > limit->most ? OVER_BUDGET : IN_BUDGET,
                                                             .subject = limit->subject,
                                                             .figure = limit->figure,
                                                             .statistic = limit->statistic,
                                                             .baseline = limit->most,
                                                             .current = figure,
                                                             .noise = NAN};
    }
}
