/* Shares a job's chunks among OpenMP threads. Sums are merged in chunk order, never in order of arrival. */

#include "hmm_job.h"

#define KW_KERNELS "hmm_kernels.h"
#include "simd.h"

/* Returns 0 if memory ran out. Large buffers are left untouched, so only what a job reaches costs anything. */
static int equip(Worker *worker) {
    const Job *job = worker->job;
    const ptrdiff_t states = job->pool.states, gaussians = job->pool.gaussians, chain = job->longest_chain;
    worker->width = round_up(job->pool.dim + 1, 4 << job->instruction_set);
    worker->height = round_up(BLOCK + chain, KW_MOST_LANES) | KW_MOST_LANES; /* odd in cache lines, against aliasing */
    const size_t staged = 2 * worker->height * worker->width;
    worker->rows = allocate(staged, sizeof(float));
    worker->shares = allocate((job->task == BAUM_WELCH ? chain + 1 : 1) * (gaussians + 1) * BLOCK, sizeof(float));
    worker->lattice = allocate(job->task == FORWARD ? chain * BLOCK : job->largest_lattice, sizeof(float));
    worker->edges = allocate(chain, sizeof(Edge));
    worker->lane_scores = allocate((chain + 1) * KW_MOST_LANES, sizeof(double));
    if (!worker->rows || !worker->shares || !worker->lattice || !worker->edges || !worker->lane_scores) return 0;
    memset(worker->rows, 0, staged * sizeof(float));
    worker->columns = worker->rows + staged / 2;
    if (!job->occupancy) return 1;

    worker->slot_size = (job->second_order ? 2 : 1) * gaussians * worker->width;
    worker->sums = allocate(states * worker->slot_size, sizeof(float));
    worker->slot_of_state = allocate(2 * states, sizeof(int32_t));
    if (!worker->sums || !worker->slot_of_state) return 0;
    memset(worker->slot_of_state, -1, states * sizeof(int32_t));
    worker->state_of_slot = worker->slot_of_state + states;
    return 1;
}

static void dismiss(Worker *worker) {
    release(worker->rows);
    release(worker->shares);
    release(worker->lattice);
    release(worker->edges);
    release(worker->bunch_cells);
    release(worker->lane_scores);
    release(worker->sums);
    release(worker->slot_of_state);
}

static void run_job(Job *job, int threads) {
    const int set = job->instruction_set;
    if (!job->chunks) return;
    (void)threads;
#pragma omp parallel num_threads((int)smaller(threads, job->chunks))
    {
        Worker worker = {.job = job};
#pragma omp master
        worker.watches_signals = 1;
        if (!equip(&worker)) fail(job, NO_MEMORY);
        const unsigned mode = kw_flush_denormals();
        if (job->occupancy) {
#pragma omp for ordered schedule(dynamic)
            for (ptrdiff_t chunk = 0; chunk < job->chunks; chunk++) {
                if (!stopped(&worker)) KW_CHOOSE(set, work_on)(&worker, chunk);
#pragma omp ordered
                KW_CHOOSE(set, merge)(&worker);
            }
        } else {
#pragma omp for schedule(dynamic)
            for (ptrdiff_t chunk = 0; chunk < job->chunks; chunk++)
                if (!stopped(&worker)) KW_CHOOSE(set, work_on)(&worker, chunk);
        }
        kw_restore_denormals(mode);
        dismiss(&worker);
    }
}
