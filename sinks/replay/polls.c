#include "sinks/replay/polls.h"

#include "sinks/replay/errands.h"
#include "sinks/replay/threads.h"

/* The fewer the sleeps, the likelier that a thread ends in the last by chance. */
#define FEWEST_POLLS 5
#define MOST_WORK_SHARE 16 /* one part in, of the loop's time */

void polls_count(struct host_thread *thread, int64_t ns)
{
    struct thread_links *links = &thread->links;
    __auto_type tries = &links->tries;
    bool sleeps = links->block.state == STATE_SLEEP;
    bool works = sleeps && tries->worked_ns >= (ns - tries->since_ns) / MOST_WORK_SHARE;
    if (tries->frame != links->block.frame || !tries->count || works) {
        if (tries->unlinked && tries->frame == links->block.frame) /* it sleeps on */
            threads_link(thread->replay, thread, tries->unlinked, 0);
        *tries = (typeof(*tries)){links->block.frame,
                                  .site = thread->place,
                                  .sleeps = sleeps,
                                  .since_ns = links->blocked_ns,
                                  .latest_ns = links->blocked_ns,
                                  .before = links->arrival};
    }
    tries->earlier_ns = tries->latest_ns;
    tries->latest_ns = ns;
    tries->count++;
    links->timer_wakes++;
}

/* It may sleep once more after the end, having looked just before. If it sleeps on, it was not waiting for that. */
bool polls_await_ended(struct host_thread *thread, int64_t ns)
{
    struct process_replay *replay = thread->replay;
    __auto_type tries = &thread->links.tries;
    if (!tries->sleeps || tries->count < FEWEST_POLLS)
        return false;
    node_id ended = errands_take_ended(thread, tries->earlier_ns, ns);
    tries->ended = graph_join(replay->graph, tries->ended, ended);
    tries->ended_ns = ended ? ns : tries->ended_ns;
    if (tries->unlinked)
        threads_link(replay, thread, tries->unlinked, 0);
    tries->unlinked = tries->ended_ns > tries->earlier_ns ? threads_cut(replay, thread, ns) : 0;
    if (tries->unlinked)
        threads_link(replay, thread, tries->before, tries->ended);
    return tries->unlinked;
}

/* A thread says that it is done before it ends, and the loop may wait for a core before it looks. */
void polls_note_end(struct host_thread *starter, int64_t ns)
{
    if (!starter || starter->links.is_blocked || starter->links.ended_ns || threads_is_inside(starter))
        return;
    __auto_type tries = &starter->links.tries;
    if (ns - tries->latest_ns < tries->latest_ns - tries->earlier_ns)
        polls_await_ended(starter, ns);
}
