#include "sinks/replay/turns.h"

#include "sinks/replay/errands.h"
#include "sinks/replay/goroutine_sleeps.h"
#include "sinks/replay/goroutines.h"
#include "sinks/replay/links.h"
#include "sinks/replay/naming.h"
#include "sinks/replay/polls.h"
#include "sinks/replay/settle.h"
#include "sinks/replay/stack_causes.h"
#include "sinks/replay/stretches.h"
#include "sinks/replay/teams.h"
#include "sinks/replay/threads.h"

#include <math.h>
#include <sys/wait.h>

/* Waits that take less of the time than this are chance meetings, as with a monitor that is told to stop. */
#define REGULAR_SHARE 0.03
/* A thread that is hardly ever ready for more may be skipping work to keep up. */
#define LEAST_IDLE_SHARE 16 /* one part in */
#define USUAL_SHARE 5       /* one part in, of a thread's waits */
#define LOCK_WAITS_FADE 8   /* by one part in, at each */
#define FEWEST_STEPS 4
#define RELAY_NS 30000
#define LEAST_OUTSIDE_WAIT_NS 200000
#define SAME_TIMER_NS 5000 /* times are rounded on their way here */

struct turn_in_play {
    struct process_replay *replay;
    struct host_thread *thread, *other;
    struct dictionary *dictionary;
    struct sample turn;
    int64_t ns;
};

static place_id place_of(const struct turn_in_play *play, struct sample sample, enum thread_state state)
{
    sample.state = state;
    return naming_sample(play->replay, play->thread, play->dictionary, &sample);
}

static void start(const struct turn_in_play *play, node_id origin)
{
    struct host_thread *thread = play->thread, *other = play->other;
    struct thread_links *links = &thread->links;
    bool is_exec = play->turn.other_key == play->turn.key;
    if (is_exec && other && other != thread) {
        struct thread_links unused = *links;
        *links = other->links;
        other->links = (struct thread_links){.given = unused.given, .ended = unused.ended, .ended_ns = play->ns};
        threads_name(play->replay, thread, play->turn.key);
    } else if (!is_exec || !other) {
        *links =
            (struct thread_links){links->key, .started_ns = play->ns, .given = links->given, .ended = links->ended};
        links->given.count = links->ended.count = 0;
    }
    links->is_followed = true;
    links->program_ns = play->ns;
    links->command = 0;
    links->command = stack_causes_find(play->replay, thread, play->dictionary, play->turn.frame);
    if (origin && other != thread)
        threads_begin_after(play->replay, thread, origin, play->ns);
    if (other && !is_exec) {
        links->starter = other->links.key;
        links->adrift_ns = other->links.adrift_ns;
        errands_give(other, thread, play->ns);
    }
    bool is_own_program =
        play->turn.tid && !play->replay->follower.stats->process->is_step && play->turn.turn_flags & TURN_IS_OF_PROCESS;
    stretches_begin(thread, play->turn.frame,
                    is_own_program ? naming_zone(play->replay, WHOLE_RUN)->place
                                   : place_of(play, play->turn, STATE_WORKING),
                    play->ns);
}

static void block(const struct turn_in_play *play)
{
    struct host_thread *thread = play->thread;
    struct thread_links *links = &thread->links;
    teams_end_spin(thread, play->ns);
    links->arrival = links_node_at(thread, play->ns);
    links->is_blocked = true;
    links->block = play->turn;
    links->tries.worked_ns += play->ns - MAX(MAX(links->resumed_ns, links->blocked_ns), links->started_ns);
    links->blocked_ns = play->ns;
    thread->sampled_place = 0;
    thread->spare = 0;
    thread->place = play->turn.frame ? place_of(play, play->turn, play->turn.state) : thread->place;
    links->has_own_code |= graph_place(play->replay->graph, thread->place)->is_own_code;
    goroutine_sleeps_block(thread);
    goroutines_block(thread);
    if (links_awaits_news(links))
        errands_finish(thread);
    else
        teams_note_activity(thread, play->ns);
}

/* A main thread that nothing but the signal to stop has woken was only keeping its server alive. */
static bool waited_to_be_stopped(const struct turn_in_play *play)
{
    const struct process *process = play->replay->follower.stats->process;
    const struct thread_links *links = &play->thread->links;
    return play->thread == play->replay->lead && links->block.state == STATE_LOCK && process->status > 0 &&
           WIFSIGNALED(process->status) && play->ns - links->blocked_ns >= NS_PER_SECOND &&
           !(play->turn.turn_flags & TURN_TIMED_OUT) &&
           process->begin_ns + process->life_ns - play->ns < NS_PER_SECOND / 2;
}

/* An event loop's timer runs from when it was set, whatever the thread does meanwhile. Another timer may end the wait
 * first, and this one then goes on in the next. If news came meanwhile, the loop was not waiting for the timer alone.
 * A goroutine's sleep is such a timer too, but any thread may have set it. */
static void await_timer(const struct turn_in_play *play)
{
    struct host_thread *thread = play->thread;
    struct thread_links *links = &thread->links;
    struct graph *graph = play->replay->graph;
    int64_t set_ns = links_timer_set_ns(links);
    bool is_goroutines = graph_node(graph, links->go.fell_asleep);
    if ((!is_goroutines && set_ns < MAX(links->timer.stirred_ns, links->started_ns)) ||
        !graph_node(graph, links->arrival))
        return;
    bool goes_on = llabs(set_ns - links->timer.set_ns) < SAME_TIMER_NS && graph_node(graph, links->timer.node);
    node_id from = goes_on         ? links->timer.node
                   : is_goroutines ? links->go.fell_asleep
                                   : threads_node_back_at(play->replay, thread, set_ns);
    struct node timer = {play->ns, .after = from, .place = thread->place, .fixes = FIX(HOST_WORK)};
    links->timer.set_ns = set_ns;
    links->timer.node = graph_add(graph, timer, 0);
    threads_wait(play->replay, thread, links->go.is_adrift ? 0 : links->arrival, links->timer.node, play->ns);
    links->go.is_adrift = false;
}

/* A worker's timed wait that runs out, anywhere but where it gets its work, was a sleep and is part of that work. */
static bool was_sleep_on_errand(const struct turn_in_play *play)
{
    const struct thread_links *links = &play->thread->links;
    return play->turn.turn_flags & TURN_TIMED_OUT && links_awaits_news(links) && links->block.state == STATE_LOCK &&
           links->news_frame && links->block.frame != links->news_frame && links->timer_wakes <= FEW_NEWS &&
           graph_place(play->replay->graph, play->thread->place)->is_own_code;
}

static void resume_alone(const struct turn_in_play *play)
{
    struct host_thread *thread = play->thread;
    struct thread_links *links = &thread->links;
    if (was_sleep_on_errand(play)) {
        links->block.turn_flags &= ~TURN_HAS_WAKER;
        thread->place = place_of(play, links->block, links->block.state = STATE_SLEEP);
        links->is_on_errand |= links->finished == links->arrival;
        links->finished = links->is_on_errand ? 0 : links->finished;
    }
    struct sample wait = links->block;
    bool timed_out = play->turn.turn_flags & TURN_TIMED_OUT;
    struct stack_summary stack = stacks_summary(&play->replay->stacks, play->dictionary, wait.frame);
    if (goroutines_is_idle_block(thread))
        goroutines_hand_over(thread, NULL, play->ns);
    links->adrift_ns += links_awaits_news(links) ? play->ns - links->blocked_ns : 0;
    if (timed_out || wait.state == STATE_SLEEP)
        polls_count(thread, play->ns);
    else if (wait.frame && links_awaits_news(links) && play->ns - links->blocked_ns >= LEAST_OUTSIDE_WAIT_NS)
        links->is_messenger = true;
    links->is_messenger &= stack.charge < CHARGE_LINE;
    if (wait.state == STATE_SLEEP && polls_await_ended(thread, play->ns))
        return;
    /* A library that sleeps is polling its workers, as joblib does. A program that sleeps means to. */
    if (wait.state == STATE_SLEEP && stack.is_in_library && teams_borrow(thread, &wait, play->ns))
        return;
    if (thread == play->replay->lead && threads_await_gpu(play->replay, thread, play->ns))
        return;
    if (timed_out) {
        await_timer(play);
        goroutine_sleeps_end(thread, play->ns);
    }
    wait.state = timed_out && wait.state == STATE_LOCK ? STATE_SLEEP : wait.state;
    stack_causes_count(play->replay, graph_place(play->replay->graph, thread->place)->cause, play->dictionary, &wait,
                       play->ns - links->blocked_ns);
}

static bool is_regular(const struct wait_sum *sum, const struct thread_links *waiter, const struct thread_links *waker,
                       int64_t ns)
{
    double life_ns = (double)(ns - MAX(waiter->started_ns, waker->started_ns));
    return (double)sum->clear_ns > fmax(REGULAR_SHARE * life_ns, (double)errands_tick_ns(waker, waiter, ns));
}

/* A thread that wakes by a clock of its own, as a monitor does, runs at some wakes by chance. To follow it just once
 * would undo all that a replay has gained until then. */
static bool may_be_bystander(const struct turn_in_play *play, const struct wait_sum *sum)
{
    bool is_usual = sum->clear_wakes >= FEW_NEWS && sum->clear_ns * USUAL_SHARE >= play->thread->links.news_waited_ns;
    return play->turn.turn_flags & TURN_IS_GUESS && play->other->links.timer_wakes > FEW_NEWS && !is_usual;
}

static void note_lock_wait(const struct turn_in_play *play, int64_t waited_ns)
{
    struct thread_links *links = &play->thread->links;
    __auto_type locking = &links->locking;
    locking->frame = links->block.frame;
    locking->cause = graph_place(play->replay->graph, play->thread->place)->cause;
    locking->waited_ns += waited_ns - locking->waited_ns / LOCK_WAITS_FADE;
    locking->span_ns += play->ns - (locking->until_ns ?: links->blocked_ns) - locking->span_ns / LOCK_WAITS_FADE;
    locking->until_ns = play->ns;
}

static bool often_waits_for_lock(const struct thread_links *links, int64_t ns)
{
    return (double)links->locking.waited_ns >
           REGULAR_SHARE * (double)(links->locking.span_ns + ns - links->locking.until_ns);
}

/* Threads that run the same code keep one pace. If they queue for a lock, they would only queue longer if what they do
 * outside it were faster. Threads with other work are not tied, since they would meet at other times. */
static bool is_in_convoy(const struct turn_in_play *play)
{
    const struct thread_links *waiter = &play->thread->links, *holder = &play->other->links;
    bool are_alike = play->thread->replay == play->other->replay ? waiter->locking.frame == holder->locking.frame
                                                                 : waiter->locking.cause == holder->locking.cause;
    return are_alike && waiter->locking.cause && often_waits_for_lock(waiter, play->ns) &&
           often_waits_for_lock(holder, play->ns);
}

/* A thread that is nearly the slowest waits only briefly, but does so in every round. */
static bool is_in_step(struct wait_sum *sum, int64_t ns)
{
    int64_t round_ns = ns - sum->last_wake_ns;
    if (round_ns < 2 * BRIEF_NS) /* it is part of the same handover */
        return false;
    sum->steps =
        llabs(round_ns - sum->round_ns) < round_ns / 4 ? MIN(sum->steps + 1, 2 * FEWEST_STEPS) : MAX(sum->steps - 1, 0);
    sum->last_wake_ns = ns;
    sum->round_ns = round_ns;
    return sum->steps >= FEWEST_STEPS;
}

/* Of several that are woken at once, the first to run looks like the waker of the rest. */
static struct host_thread *first_waker(const struct turn_in_play *play)
{
    const struct thread_links *links = &play->other->links;
    struct host_thread *giver = threads_by_key(play->replay->group, links->giver);
    bool has_just_woken = play->ns - links->given_ns < RELAY_NS ||
                          (links->is_blocked && links_awaits_news(links) && play->ns - links->blocked_ns > BRIEF_NS);
    return play->turn.turn_flags & TURN_IS_GUESS && has_just_woken && giver && giver != play->thread &&
                   !giver->links.ended_ns
               ? giver
               : play->other;
}

static void resume_by(const struct turn_in_play *play)
{
    struct host_thread *thread = play->thread, *waker = play->other;
    struct thread_links *links = &thread->links;
    bool was_trying = links->tries.count && links->tries.frame == links->block.frame;
    /* Threads that wait for each other keep one pace, so to mistake one of them for another does little harm. */
    bool is_doubtful = play->turn.turn_flags & TURN_IS_DOUBTFUL &&
                       (waker->links.news < FEW_NEWS || waker->links.timer_wakes > FEW_NEWS);
    bool is_news = links_awaits_news(links);
    int64_t waited_ns = play->ns - (was_trying ? links->tries.since_ns : links->blocked_ns);
    struct wait_sum unkept = {0};
    struct wait_sum *sum =
        links_count(thread, waker, thread->place, links->block.frame, waited_ns, play->turn.turn_flags & TURN_IS_GUESS)
            ?: &unkept;
    sum->clear_ns += is_news && !is_doubtful ? waited_ns : 0;
    sum->clear_wakes += is_news && !is_doubtful;
    links->news_waited_ns += is_news ? waited_ns : 0;
    is_doubtful |= may_be_bystander(play, sum);
    /* A wait too brief to be seen passes for a lock's, unless its place is where this waker has often brought news, and
     * for longer than the time since. */
    sum->news_frame = is_news && !is_doubtful ? links->block.frame : sum->news_frame;
    bool is_familiar = waited_ns < BRIEF_NS && sum->clear_wakes >= FEW_NEWS && links->block.frame &&
                       links->block.frame == sum->news_frame &&
                       play->ns - links->news_ns < links->news_ns - MAX(links->started_ns, waker->links.started_ns);
    bool is_close_race = is_familiar && waker->links.timer_wakes <= FEW_NEWS && waker->links.is_on_errand &&
                         waker->links.giver == links->key;
    bool keeps_step = (is_news || is_familiar) && !is_doubtful && is_in_step(sum, play->ns);
    is_news |= is_close_race || keeps_step;
    int64_t given_ns = is_news ? errands_find_reply(thread, waker) : 0;
    bool is_reply = given_ns && !is_doubtful && !links_is_housekeeper(waker, play->ns) &&
                    (is_close_race || waited_ns > errands_tick_ns(&waker->links, links, play->ns));
    /* A thread in a call has no node for this moment. A messenger's clock is that of something outside the run. */
    bool follows = is_news && !waker->links.is_messenger && !may_be_bystander(play, sum) &&
                   (is_reply || keeps_step || is_regular(sum, links, &waker->links, play->ns));
    if (links->block.turn_flags & TURN_IS_LOCK && links->block.state != STATE_GIL && waited_ns >= BRIEF_NS) {
        note_lock_wait(play, waited_ns);
        /* Workers that meet at a lock in every round would do so in any replay. */
        bool is_worker = waker->links.news >= FEW_NEWS && waker->links.timer_wakes <= FEW_NEWS;
        follows = is_in_convoy(play) || (is_worker && !is_doubtful && is_in_step(sum, play->ns));
    }
    follows &= !threads_is_inside(waker);
    links->tries.worked_ns += is_news && !was_trying ? waited_ns : 0; /* a loop that polls has no other long waits */
    if (!follows) {
        links->adrift_ns += is_news ? play->ns - links->blocked_ns : 0;
        if (waker->collective && thread == play->replay->lead) { /* the collective's end will take this time back */
            play->replay->pause.begin = links->arrival;
            play->replay->pause.end = threads_cut(play->replay, thread, play->ns);
        } else {
            links_borrow(thread, waker, thread->place, play->ns);
        }
    } else {
        node_id arrival = links_is_housekeeper(thread, play->ns) ? 0
                          : was_trying                           ? links->tries.before
                                                                 : links->arrival;
        node_id ready = is_news && !given_ns ? errands_after_join(waker, thread, arrival, play->ns) : arrival;
        node_id awaited = links_node_at(waker, play->ns);
        /* A holder lets go before it reports, though the wakes may be seen in the other order. */
        if (!is_news && play->ns - graph_time(play->replay->graph, waker->links.before_hold) < RELAY_NS)
            awaited = waker->links.before_hold;
        if (ready != arrival)
            awaited = graph_join(play->replay->graph, awaited, ready);
        if (given_ns)
            awaited = graph_join(play->replay->graph, awaited, errands_collect(thread, given_ns, play->ns));
        if (waker->links.ended_ns || links->block.state == STATE_CHILD)
            awaited = graph_join(play->replay->graph, awaited, errands_take_ended(thread, 0, play->ns));
        links_follow(thread, arrival, awaited, play->ns);
        graph_node(play->replay->graph, thread->node)->frees =
            graph_place(play->replay->graph, thread->place)->key.fixes & FIX(EVENT_LOOP);
        /* Had the waker been the faster, it would have been the one to wait, and nothing shows where. */
        if (is_news && !was_trying && !waker->links.ended_ns && waited_ns >= errands_chance_ns(links, &waker->links) &&
            (keeps_step || waited_ns * LEAST_IDLE_SHARE >= links->blocked_ns - links->news_ns))
            links_hold_back(waker, ready, play->ns);
        links->adrift_ns = MAX(waker->links.adrift_ns, links->adrift_ns - waited_ns);
        play->replay->group->linked = thread->node;
    }
    /* One that is not in step with its waker must not be taken for its helper, which others would then wait for. */
    bool is_stray = !follows && play->turn.turn_flags & TURN_IS_GUESS;
    if (!is_news || (is_doubtful && !follows) || (is_stray && links->timer_wakes > FEW_NEWS))
        return;
    links->tries.count = was_trying ? 0 : links->tries.count;
    links->news += !was_trying;
    links->news_frame = links->block.frame;
    links->timer_wakes = was_trying ? links->timer_wakes : 0;
    links->news_ns = was_trying ? links->news_ns : play->ns;
    links->is_messenger = waker->links.is_messenger && !graph_place(play->replay->graph, thread->place)->is_own_code;
    waker->links.tries.count = waker->links.block.state == STATE_SLEEP ? 0 : waker->links.tries.count;
    if (!given_ns && !is_stray)
        errands_give(waker, thread, play->ns);
    if (waker == play->replay->lead)
        threads_inherit(thread, waker);
}

/* A signal has ended a join. Its time is that of the joined thread, whose own wait may never be seen to end. */
static void resume_before(const struct turn_in_play *play, struct host_thread *joined)
{
    struct host_thread *thread = play->thread;
    links_count(thread, joined, thread->place, thread->links.block.frame, play->ns - thread->links.blocked_ns, false);
    links_borrow(thread, joined, thread->place, play->ns);
    if (joined->links.is_blocked && joined->replay == play->replay)
        stack_causes_count(play->replay, graph_place(play->replay->graph, joined->place)->cause, play->dictionary,
                           &joined->links.block, play->ns - joined->links.blocked_ns);
}

static void resume(struct turn_in_play *play)
{
    play->other = play->other ? first_waker(play) : NULL;
    struct host_thread *thread = play->thread;
    struct thread_links *links = &thread->links;
    if (play->other || !(play->turn.turn_flags & (TURN_TIMED_OUT | TURN_IS_GUESS)))
        links->timer.stirred_ns = play->ns;
    struct host_thread *joined = threads_by_key(play->replay->group, links->block.other_key);
    bool is_cut_short = joined && joined != play->other && !joined->links.ended_ns;
    bool joins_idler = is_cut_short && joined->links.is_blocked && links_awaits_news(&joined->links);
    if ((joins_idler && joined->links.block.turn_flags & TURN_IS_SERVING) ||
        ((joins_idler || !is_cut_short) && waited_to_be_stopped(play))) {
        links->block.turn_flags |= TURN_IS_SERVING;
        thread->place = place_of(play, links->block, links->block.state);
    } else if (is_cut_short) {
        resume_before(play, joined);
    } else if (play->other && play->other != thread && play->other->replay == play->replay &&
               !threads_is_inside(play->other) && goroutines_is_idle_block(thread)) {
        goroutines_hand_over(thread, play->other, play->ns);
    } else {
        (play->other && play->other != thread ? resume_by : resume_alone)(play);
    }
    threads_cut(play->replay, thread, play->ns);
    links->rested_ns += links_awaits_news(links) ? play->ns - links->blocked_ns : 0;
    links->is_blocked = false;
    links->resumed_ns = play->ns;
    if (links->block.turn_flags & TURN_IS_LOCK && play->ns - links->blocked_ns < BRIEF_NS) { /* its stack is a guess */
        thread->place = thread->sampled_place = links->worked_in;
        thread->stretch.begin_ns = play->ns;
        return;
    }
    links->block.flags = 0;
    links->block.turn_flags &= ~TURN_IS_SERVING;
    links->is_waiting = false;
    stretches_begin(thread, links->block.frame, place_of(play, links->block, STATE_WORKING), play->ns);
}

/* A core is a lock like any other. Where another program had it, the wait grows and shrinks with the thread's own work.
 */
static void queue(const struct turn_in_play *play)
{
    struct host_thread *thread = play->thread, *rival = play->other != thread ? play->other : NULL;
    struct graph *graph = play->replay->graph;
    int64_t since_ns = MAX(play->ns - play->turn.queued_ns, thread->charged_ns), ns = play->ns - since_ns;
    thread->links.tries.worked_ns -= play->turn.queued_ns;
    if (ns <= 0)
        return;
    if (thread->stretch.is_sampled || since_ns - thread->stretch.begin_ns < BRIEF_NS)
        threads_cut(play->replay, thread, since_ns);
    else
        stretches_cut(thread, since_ns);
    struct wait_sum *sum = rival ? links_count(thread, rival, 0, 0, 0, false) : NULL;
    if (sum)
        sum->queued_ns += ns;
    pieces_add(&thread->pending, &graph->places, (rival ? rival->links.worked_in : 0) ?: thread->place, ns);
    thread->charged_ns = play->ns;
    struct node *node = graph_node(graph, threads_cut(play->replay, thread, play->ns));
    node->fixes |= FIX(QUEUE);
    node->spare = 0;
    thread->stretch.begin_ns = MIN(thread->stretch.begin_ns + ns, play->ns);
    thread->sampled_ns += ns;
}

static void end(const struct turn_in_play *play)
{
    struct host_thread *thread = play->thread;
    goroutines_end(thread, play->ns);
    links_hold_back(thread, errands_take_ended(thread, 0, play->ns), play->ns);
    thread->links.ended_ns = play->ns;
    thread->links.is_blocked = false;
    thread->sampled_place = 0;
    thread->place = naming_zone(play->replay, WHOLE_RUN)->place;
    errands_end(thread);
    polls_note_end(threads_by_key(play->replay->group, thread->links.starter), play->ns);
    threads_retire(play->replay, thread);
}

void turns_add(struct process_replay *replay, const struct observation *observed, const struct sample *turn)
{
    struct turn_in_play play = {replay, .other = threads_by_key(replay->group, turn->other_key), observed->dictionary,
                                *turn, observed->ns};
    node_id origin = turn->turn == TURN_STARTS && play.other ? links_node_at(play.other, play.ns) : 0;
    struct host_thread *thread = play.thread =
        threads_find(replay, threads_id_of(turn), naming_zone(replay, WHOLE_RUN)->place, play.ns);
    struct thread_links *links = &thread->links;
    if (links->key != (turn->key | THREAD_KEY_MARK))
        threads_name(replay, thread, turn->key | THREAD_KEY_MARK);
    if (turn->turn == TURN_STARTS) {
        start(&play, origin);
    } else if (links->ended_ns || threads_is_inside(thread)) { /* a call's own model says what it waits for */
        links->is_blocked = false;
    } else if (turn->turn == TURN_LOST) {
        links->is_followed = links->is_blocked = false;
    } else if (turn->turn == TURN_ENDS) {
        end(&play);
    } else {
        links->is_followed = true;
        if (turn->turn == TURN_BLOCKS)
            block(&play);
        else if (turn->turn == TURN_RESUMES && links->is_blocked)
            resume(&play);
        else if (turn->turn == TURN_QUEUED && !links->is_blocked)
            queue(&play);
    }
    if (thread == replay->lead)
        replay->totals->is_blocked =
            links->is_blocked && (links->block.turn_flags & (TURN_HAS_WAKER | TURN_IS_SERVING)) == TURN_HAS_WAKER;
    settle_make_room(replay->group);
}
