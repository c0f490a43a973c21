/* Charges the time in which all GPUs stand idle to the zone of the thread that last gave them work. */
#include "sinks/report/tally.h"

static void charge(struct tally *tally, int64_t ns)
{
    struct idleness *idleness = &tally->idleness;
    int64_t since_ns = MAX(idleness->busy_until_ns, idleness->charged_until_ns);
    if (!idleness->busy_until_ns || ns <= since_ns)
        return;
    struct row_sums *sums = &tally->totals.zones.rows.items[idleness->zone].sums;
    if (!sums->unconfirmed_idle_ns)
        *array_push(&tally->idle_zones) = idleness->zone;
    sums->unconfirmed_idle_ns += ns - since_ns;
    idleness->charged_until_ns = ns;
}

/* Shares out the true gap. That is less than what was charged if the record that ends it came late. */
static void settle(struct tally *tally, uint64_t gap_ns)
{
    struct row *rows = tally->totals.zones.rows.items;
    uint64_t charged_ns = 0;
    array_each (zone, &tally->idle_zones)
        charged_ns += rows[*zone].sums.unconfirmed_idle_ns;
    double share = gap_ns < charged_ns ? (double)gap_ns / (double)charged_ns : 1;
    array_each (zone, &tally->idle_zones) {
        struct row_sums *sums = &rows[*zone].sums;
        sums->idle_ns += share < 1 ? (uint64_t)(share * (double)sums->unconfirmed_idle_ns) : sums->unconfirmed_idle_ns;
        sums->unconfirmed_idle_ns = 0;
    }
    tally->idle_zones.count = 0;
    tally->idleness.idle_ns += gap_ns;
}

void idleness_move(struct tally *tally, uint32_t zone, int64_t ns)
{
    charge(tally, ns);
    tally->idleness.zone = zone;
}

void idleness_note_work(struct tally *tally, const struct gpu_event *event, bool counts)
{
    struct idleness *idleness = &tally->idleness;
    charge(tally, event->begin_ns);
    int64_t gap_ns = event->begin_ns - MAX(idleness->busy_until_ns, idleness->restart_ns);
    settle(tally, counts && idleness->busy_until_ns ? MAX(gap_ns, 0) : 0);
    if (counts)
        idleness->busy_ns += MAX(event->end_ns - MAX(event->begin_ns, idleness->busy_until_ns), 0);
    idleness->busy_until_ns = MAX(idleness->busy_until_ns, event->end_ns);
}

void idleness_restart(struct tally *tally, int64_t ns)
{
    settle(tally, 0);
    array_each (row, &tally->totals.zones.rows)
        row->sums.idle_ns = 0;
    tally->idleness.busy_ns = tally->idleness.idle_ns = 0;
    tally->idleness.restart_ns = tally->idleness.charged_until_ns = ns;
}
