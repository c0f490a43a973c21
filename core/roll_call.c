#include "core/roll_call.h"

#include <sys/shm.h>

static struct roll_call *attach(int id)
{
    void *memory = shmat(id, NULL, 0);
    return (intptr_t)memory == -1 ? NULL : memory;
}

struct roll_call *roll_call_create(const struct run *run, int *id)
{
    *id = shmget(IPC_PRIVATE, sizeof(struct roll_call), 0600);
    struct roll_call *roll = attach(*id);
    shmctl(*id, IPC_RMID, NULL); /* Linux still lets others attach */
    if (roll)
        *roll = (struct roll_call){.run_start_ns = run->start_ns, .is_open = true};
    else
        *id = -1;
    return roll;
}

/* In another IPC namespace, the id may be that of the host's own memory. */
struct roll_call *roll_call_join(const struct run *run)
{
    struct shmid_ds status;
    bool fits = run->roll_call_id >= 0 && shmctl(run->roll_call_id, IPC_STAT, &status) == 0 &&
                status.shm_segsz == sizeof(struct roll_call);
    struct roll_call *roll = fits ? attach(run->roll_call_id) : NULL;
    if (roll && roll->run_start_ns == run->start_ns)
        return roll;
    roll_call_leave(roll);
    return NULL;
}

void roll_call_admit(const struct run *run, uid_t user)
{
    struct roll_call *roll = roll_call_join(run);
    struct shmid_ds status;
    if (roll && shmctl(run->roll_call_id, IPC_STAT, &status) == 0) {
        status.shm_perm.uid = user;
        shmctl(run->roll_call_id, IPC_SET, &status);
    }
    roll_call_leave(roll);
}

void roll_call_leave(struct roll_call *roll)
{
    if (roll)
        shmdt(roll);
}
