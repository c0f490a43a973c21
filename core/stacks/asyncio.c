#include "core/stacks/asyncio.h"

#include "core/stacks/holdups.h"

#include <string.h>

#define MOST_TASKS_COMPARED 32
#define LOOKS_AT_A_LOCK 3 /* for the credit of one, since its few holders hide among all that queue */
#define ROUNDS_RECALLED 4
#define TASKS_PER_LOOK_BETWEEN_LISTS 4

enum {
    SLEEP_HANDLE = 4, /* among the locals of asyncio.sleep */
    TYPE_BASIC_SIZE = 32,
};

/* Within the first two, a task of the program's own ranks one higher. */
enum { RANK_OF_TIMER = 2, RANK_OF_WORK = 4, RANK_OF_OWN_WORK, RANK_OF_LIMIT };

/* Between requests, a server's timers are its housekeeping. */
static int rank_of(const struct event_loop *loop, const struct python *python, const struct task *task)
{
    bool is_housekeeping = task->awaited == AWAITED_TIMER && loop->is_serving && !task->is_handler;
    bool is_busy = task->awaited == AWAITED_TIMER || task->awaited == AWAITED_WORK;
    int rank = (is_housekeeping ? RANK_OF_TIMER : is_busy ? RANK_OF_WORK : 0) + task->is_own;
    return rank + (rank == RANK_OF_OWN_WORK && holdups_is_limit(loop, python, task));
}

/* Among hundreds that queue, most searches miss the few tasks that hold them up. The last one met stands in. */
static void recall_busy_task(struct recent_task *recent, struct task *best, int *rank)
{
    if (recent->rounds_left && recent->rank > *rank) {
        *best = (struct task){.count = recent->calls.count, .awaited = recent->awaited, .is_own = true};
        memcpy(best->calls, recent->calls.items, best->count * sizeof *best->calls);
        *rank = recent->rank;
    } else if (*rank >= RANK_OF_OWN_WORK) {
        *recent = (struct recent_task){recent->calls, best->awaited, *rank, ROUNDS_RECALLED};
        recent->calls.count = 0;
        for (size_t index = 0; index < best->count; index++)
            *array_push(&recent->calls) = best->calls[index];
    }
}

/* Goes through the tasks in random order and takes the first of the best, so that those share the time evenly. A large
 * loop's search ends once none can be better. Returns the task's rank. */
static int choose_task(struct event_loop *loop, const struct python_reader *reader, struct task *best)
{
    size_t rebate = holdups_has(loop, HELD_BY_LOCK) ? LOOKS_AT_A_LOCK : 1;
    size_t count = loop->tasks.count, looks = MIN(rebate * (size_t)MAX(loop->credit, FEWEST_LOOP_LOOKS), count);
    bool sees_all = looks == count && count <= MOST_TASKS_COMPARED, has_request = false;
    /* To follow one task to its end would favour its last stage among those recalled. */
    bool recalls = looks < count && rebate > 1, follows = looks < count && !recalls;
    uint64_t last_task = loop->last_task;
    int best_rank = -1, enough = holdups_has(loop, HELD_BY_ANYTHING) ? RANK_OF_LIMIT : RANK_OF_OWN_WORK;
    size_t index = 0;
    for (; index < looks + follows && (sees_all || best_rank < enough); index++) {
        uint64_t address = index < looks ? event_loop_draw_task(loop, index) : last_task;
        struct task task;
        if (!asyncio_read_task(loop, reader, address, &task))
            continue;
        if (task.is_own && task.awaited == AWAITED_TASK)
            asyncio_add_child(loop, reader, &task);
        holdups_note_task(loop, &task);
        has_request |= task.is_handler && task.awaited == AWAITED_TASK;
        int rank = rank_of(loop, reader->objects->python, &task);
        if (rank > best_rank) {
            *best = task;
            best_rank = rank;
            loop->last_task = rank >= RANK_OF_WORK ? address : loop->last_task;
        }
    }
    holdups_age(loop, index);
    loop->looks_since_listing += index;
    loop->credit -= (int64_t)((index + rebate - 1) / rebate);
    if (recalls)
        recall_busy_task(&loop->recent, best, &best_rank);
    else
        loop->recent.rounds_left = 0;
    if (loop->is_serving && best_rank < RANK_OF_WORK && !(has_request && best_rank == RANK_OF_TIMER + 1))
        best->awaited = AWAITED_CLIENT;
    /* The busy task was missed. One that queues for a lock at least stands where that one is likely to. */
    else if (looks < count && best->awaited == AWAITED_TASK &&
             !call_is_standard(&best->calls[best->count - 1], MEANS_ACQUIRE))
        *best = (struct task){.awaited = AWAITED_TASK};
    return best_rank;
}

/* Of a task in asyncio.sleep; zeros if it cannot be read. The time that it is due is its handle's last slot. */
static struct timer read_timer(const struct python_reader *reader, const struct task *task)
{
    const struct python *python = reader->objects->python;
    uint64_t handle = python_frame_local(python, task->frame, SLEEP_HANDLE);
    if (!python_is_a(python, handle, "TimerHandle"))
        return (struct timer){0};
    uint64_t size = python_field(python, python_type_of_living(python, handle), TYPE_BASIC_SIZE);
    int64_t delay_ns = python_read_seconds(python, python_frame_local(python, task->frame, 0), LONGEST_SLEEP_SECONDS);
    int64_t due_ns = python_read_seconds(python, python_word(python, handle + size, -8),
                                         (double)reader->now_ns / NS_PER_SECOND + LONGEST_SLEEP_SECONDS);
    /* A loop may have a clock of its own. */
    bool is_pending = delay_ns && due_ns - delay_ns < reader->now_ns && due_ns > reader->now_ns - NS_PER_SECOND;
    return is_pending ? (struct timer){due_ns - delay_ns, due_ns} : (struct timer){0};
}

/* A heartbeat's timer ends many waits and holds nothing up. So one that nobody awaits gives way to any other task, and
 * a timer counts only if all that is waited for are sleepers of one kind. Returns when the first to be due was set, or
 * 0. */
static int64_t choose_timer(struct event_loop *loop, const struct python_reader *reader, struct task *chosen, int rank)
{
    const struct python *python = reader->objects->python;
    struct task best = {0}, task;
    struct timer first = {0};
    bool has_heartbeat = false, may_poll = false, is_contested = false, has_other_work = false;
    for (size_t index = 0; index < loop->tasks.count && !is_contested; index++, loop->credit--) {
        if (!asyncio_read_task(loop, reader, event_loop_draw_task(loop, index), &task))
            continue;
        bool may_beat = task_looks_like_heartbeat(python, &task);
        if (task.is_own && task.awaited == AWAITED_TASK)
            asyncio_add_child(loop, reader, &task);
        has_other_work |= !task.is_own && task.awaited == AWAITED_WORK;
        if (rank_of(loop, python, &task) < MAX(rank, RANK_OF_OWN_WORK))
            continue;
        if (may_beat && !task.callback) {
            has_heartbeat = true;
            continue;
        }
        may_poll |= may_beat && !strcmp(python_function_name(python, task.callback).text, "_run_until_complete_cb");
        struct timer timer =
            task.awaited == AWAITED_TIMER && task.count > 1 ? read_timer(reader, &task) : (struct timer){0};
        is_contested = best.count && !(timer.set_ns && first.set_ns && tasks_sleep_alike(&task, &best));
        if (!best.count || timer.due_ns < first.due_ns)
            first = timer;
        if (!best.count)
            best = task;
    }
    /* The main task may be the heartbeat, and the others its workers. */
    if (!best.count || (may_poll && has_heartbeat))
        return 0;
    /* To draw again would take from the sleepers' share. */
    if (!chosen->is_own || (!chosen->callback && task_looks_like_heartbeat(python, chosen)))
        *chosen = best;
    return is_contested || has_other_work ? 0 : first.set_ns;
}

void asyncio_add_awaits(struct event_loop *loop, const struct python_reader *reader, struct python_stack *stack)
{
    if (!name_means(stack->calls[0].function->module, MEANS_SELECTOR) || event_loop_find_round(stack) != 1)
        return;
    uint64_t frame = stack->frames[1].address, address = python_frame_local(reader->objects->python, frame, 0);
    event_loop_earn_looks(loop, reader->now_ns);
    /* Tasks that queue for a lock are long-lived, so the credit is better spent on looks than on new lists. */
    bool is_fresh = holdups_has(loop, HELD_BY_LOCK) && loop->tasks.count > MOST_TASKS_COMPARED &&
                    loop->looks_since_listing < loop->tasks.count / TASKS_PER_LOOK_BETWEEN_LISTS;
    if ((loop->credit > 0 && !is_fresh) || address != loop->address) {
        loop->looks_since_listing = 0;
        loop->address = address;
        asyncio_read_channels(loop, reader->objects);
        asyncio_list_tasks(loop, reader, frame);
    }
    struct task task = {0};
    int rank = choose_task(loop, reader, &task);
    if (task.awaited == AWAITED_TIMER && (int64_t)loop->tasks.count <= MIN(loop->credit, MOST_TASKS_COMPARED))
        stack->timer_set_ns = choose_timer(loop, reader, &task, rank);
    event_loop_add_calls(stack, task.calls, task.count, task.awaited);
}
