/* A fixed computation for measuring the gate: each frame does the same work, in zones that different parts of the
 * processor limit, and then drives the CUDA test double.
 *
 *   workload                unchanged
 *   workload slow ZONE      20% more work in that zone
 *   workload sync           one more synchronisation in each frame */
#include "test/double/programs/kernels.h"

#include <zprof.h>

#include <stdbool.h>

#define FRAMES 20
#define ROUNDS 5 /* of each zone's work; one more is 20% */
#define SORTED 200
#define SIDE 32
#define CELLS 16384
#define LINKS (64 * 1024)

static uint32_t keys[SORTED], links[LINKS];
static float left[SIDE][SIDE], right[SIDE][SIDE], product[SIDE][SIDE], cells[2][CELLS];
static volatile uint64_t result;
static const char *slow_zone = "";

static uint32_t next_random(uint64_t *state)
{
    *state = *state * 6364136223846793005 + 1442695040888963407;
    return *state >> 33;
}

static int compare_keys(const void *a, const void *b)
{
    return (*(const uint32_t *)a > *(const uint32_t *)b) - (*(const uint32_t *)a < *(const uint32_t *)b);
}

/* Limited by mispredicted branches. */
static void sort(void)
{
    static uint64_t state;
    for (int index = 0; index < SORTED; index++)
        keys[index] = next_random(&state);
    qsort(keys, SORTED, sizeof *keys, compare_keys);
}

/* By arithmetic. */
static void multiply(void)
{
    for (int pass = 0; pass < 2; pass++) {
        for (int row = 0; row < SIDE; row++) {
            for (int inner = 0; inner < SIDE; inner++) {
                for (int column = 0; column < SIDE; column++)
                    product[row][column] += left[row][inner] * right[inner][column];
            }
        }
    }
    result += product[1][1] > 0;
}

/* By loads and stores. */
static void smooth(void)
{
    for (int from = 0; from < 2; from++) {
        for (int index = 1; index < CELLS - 1; index++)
            cells[!from][index] = (cells[from][index - 1] + cells[from][index + 1]) / 2;
    }
    result += cells[0][1] > 0;
}

/* By one chain of dependent instructions. */
static void hash(void)
{
    uint64_t state = result;
    for (int index = 0; index < 6000; index++)
        state = (state ^ state >> 29) * 6364136223846793005 + 1;
    result = state;
}

/* By the latency of the second-level cache. */
static void search(void)
{
    static uint32_t at;
    for (int index = 0; index < 2000; index++)
        at = links[at];
    result += at;
}

static void run_zone(const char *name, void (*round)(void))
{
    int rounds = ROUNDS + (strcmp(name, slow_zone) == 0);
    zprof_zone_begin(name);
    while (rounds--)
        round();
    zprof_zone_end();
}

static void fill(void)
{
    uint64_t state = 1;
    for (uint32_t index = 1; index < LINKS; index++) { /* Sattolo's shuffle gives one cycle through all */
        uint32_t other = next_random(&state) % index;
        links[index] = links[other];
        links[other] = index;
    }
    for (int index = 0; index < SIDE * SIDE; index++)
        left[index / SIDE][index % SIDE] = right[index % SIDE][index / SIDE] = (float)(index % 7);
    for (int index = 0; index < CELLS; index++)
        cells[0][index] = (float)(1 + index % 5);
}

int main(int count, char **arguments)
{
    bool extra_sync = count == 2 && strcmp(arguments[1], "sync") == 0;
    if (count == 3 && strcmp(arguments[1], "slow") == 0)
        slow_zone = arguments[2];
    else if (count > 1 && !extra_sync)
        return 2;
    fill();
    void *on_device;
    CHECK(cudaMalloc(&on_device, sizeof keys));
    for (int frame = 0; frame < FRAMES; frame++) {
        zprof_root_begin("step");
        run_zone("sort", sort);
        {
            ZPROF_ZONE("solve");
            run_zone("multiply", multiply);
            run_zone("smooth", smooth);
        }
        {
            ZPROF_ZONE("submit");
            CHECK(cudaMemcpyAsync(on_device, keys, sizeof keys, cudaMemcpyHostToDevice, NULL));
            launch(INTEGRATE, NULL, 20 * US);
            if (extra_sync)
                CHECK(cudaStreamSynchronize(NULL));
        }
        run_zone("hash", hash);
        run_zone("search", search);
        CHECK(cudaDeviceSynchronize());
        zprof_zone_end();
    }
    CHECK(cudaFree(on_device));
    return 0;
}
