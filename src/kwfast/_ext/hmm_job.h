/* One call of the HMM kernels (a job), and what each thread keeps while it works on it (a worker). */
#ifndef KW_HMM_JOB_H
#define KW_HMM_JOB_H

#include <math.h>

#include "simd.h"

#define BLOCK 64         /* frames in flight: one bit each in a uint64_t */
#define GROUP 4          /* Gaussians that share one pass over a block */
#define NEGLIGIBLE 1e-5f /* a frame is skipped for a group whose posteriors are all below this */
#define FAINT 1e-11f     /* a posterior below this is zero */
#define CACHE_BYTES (1 << 20)         /* frames that take less are likely to be in the cache already */
#define MOST_LOCKSTEP_CELLS (1 << 15) /* vectors that a bunch of tokens may keep: they should stay in the cache */
#define LEAST_SCORE -1e30f
#define NEVER -1e200 /* the log of zero, but finite, so that differences are never NaN */

typedef enum { EMISSIONS, FORWARD, VITERBI, BAUM_WELCH, ALIGNED, TOP_N } Task;
typedef enum { FINE, BAD_FRAME, NO_MEMORY, INTERRUPTED } Status;
enum { ROWS = 1, COLUMNS = 2 }; /* the forms in which frames can be staged */

/* Rows of float32 or float64 at any strides, in bytes. Memory is readable up to `end`. */
typedef struct {
    const char *data, *end;
    ptrdiff_t row_step, column_step;
    int is_double;
} Frames;

/* A Gaussian's weighted log-density is constant - sum((scale * (x - centre) + shift)^2). That costs the same two
 * multiply-adds as expanding the square, and nothing cancels. */
typedef struct {
    ptrdiff_t states, gaussians, dim;
    const float *scales, *shifts; /* (states, gaussians, dim) */
    const float *constants;       /* (states, gaussians) */
    const float *centre;          /* (dim + KW_MOST_LANES,) */
    const double *stay, *leave;   /* (states,) logs */
} Pool;

/* A position counts frames in token order. Outputs that are NULL are not wanted. */
typedef struct {
    Task task;
    Pool pool;
    Frames frames;

    ptrdiff_t chunks;      /* fixed by the input alone, which makes sums the same on any number of threads */
    const int64_t *bounds; /* (chunks + 1,) of entries of `queue` or `order`, or of frames */

    const int64_t *starts, *lengths, *first_positions, *chain_offsets; /* for each token */
    const int32_t *chains;
    const int64_t *queue; /* the tokens, sorted so that those which can go in lockstep are neighbours */
    ptrdiff_t longest_chain, largest_lattice;

    const int64_t *state_ends;             /* where each state ends in `order` */
    const int64_t *order, *ordered_frames; /* the positions sorted by state, and the frame of each */

    const float *slopes, *offsets; /* of frame terms, for centred frames */

    const float *means, *adapted_means; /* (gaussians + KW_MOST_LANES, dim), (models, gaussians, dim) */
    ptrdiff_t models, top;

    double *likelihoods; /* for each token, for each chunk if ALIGNED, or (chunks, models) for TOP_N */
    int32_t *path;       /* for each position */
    float *densities;    /* (frames, states) */
    double *terms;       /* for each position */
    double *occupancy, *first_order, *second_order;

    int instruction_set;
    int (*check_signals)(void);
    int status;
} Job;

/* One state's scores at the end of a block of frames, carried over to the next block. */
typedef struct {
    double best, surplus, posterior;
} Edge;

/* Tokens that share a chain and go in lockstep. `span` is how many frames of the longest each state can hold. */
typedef struct {
    const int64_t *tokens;
    const int32_t *chain;
    ptrdiff_t count, states, longest, span;
    ptrdiff_t queued; /* the length of `tokens`, which goes on past the bunch */
} Bunch;

typedef struct {
    Job *job;
    int watches_signals;
    int64_t work; /* since signals were last checked */

    ptrdiff_t width, height; /* padded sizes of a frame, and of the frames staged at once */
    float *rows, *columns;   /* centred frames, each followed by a 1: (height, width) and its transpose */
    float *shares;           /* for each state of a chain, (gaussians + 1, BLOCK): see score_state() */
    float *lattice;          /* (blocks, chain, BLOCK) */
    Edge *edges;
    float *bunch_cells;  /* a bunch's lattice, then its shares */
    double *lane_scores; /* (chain + 1, lanes) */

    /* This chunk's sums. A state takes the next slot, (orders, gaussians, width), when it is first met. */
    float *sums;
    int32_t *slot_of_state, *state_of_slot;
    ptrdiff_t slot_size, slots_used;
} Worker;

KW_INLINE ptrdiff_t smaller(ptrdiff_t a, ptrdiff_t b) { return a < b ? a : b; }
KW_INLINE ptrdiff_t larger(ptrdiff_t a, ptrdiff_t b) { return a > b ? a : b; }
KW_INLINE ptrdiff_t round_up(ptrdiff_t n, ptrdiff_t step) { return (n + step - 1) / step * step; }
KW_INLINE uint64_t first_bits(int n) { return n < 64 ? ((uint64_t)1 << n) - 1 : ~(uint64_t)0; }
KW_INLINE ptrdiff_t lowest_bit(uint64_t bits) { return (unsigned)__builtin_ctzll(bits); }
KW_INLINE ptrdiff_t highest_bit(uint64_t bits) { return 63 - __builtin_clzll(bits); }

KW_INLINE const int32_t *chain_of(const Job *job, int64_t token) { return job->chains + job->chain_offsets[token]; }
KW_INLINE ptrdiff_t states_of(const Job *job, int64_t token) {
    return job->chain_offsets[token + 1] - job->chain_offsets[token];
}

/* Aligned for any vector, with a block to spare for vectors that run past the last value. */
static void *allocate(size_t count, size_t size) {
    unsigned char *memory = malloc(64 + count * size + BLOCK * sizeof(float));
    if (!memory) return NULL;
    const unsigned char skipped = 64 - (uintptr_t)memory % 64;
    memory[skipped - 1] = skipped; /* for release(), since Windows has no aligned memory that free() takes */
    return memory + skipped;
}

static void release(void *aligned) {
    unsigned char *memory = aligned;
    if (memory) free(memory - memory[-1]);
}

static void fail(Job *job, int status) {
    int fine = FINE;
    __atomic_compare_exchange_n(&job->status, &fine, status, 0, __ATOMIC_RELAXED, __ATOMIC_RELAXED);
    if (status == INTERRUPTED) __atomic_store_n(&job->status, status, __ATOMIC_RELAXED);
}

/* Whether to give up. The calling thread takes the GIL to look for Ctrl-C a few times a second. */
static int stopped(Worker *worker) {
    Job *job = worker->job;
    if (__atomic_load_n(&job->status, __ATOMIC_RELAXED)) return 1;
    if (!worker->watches_signals || worker->work < (int64_t)1 << 32) return 0;
    worker->work = 0;
    if (!job->check_signals()) return 0;
    fail(job, INTERRUPTED);
    return 1;
}

static float *sums_of(Worker *worker, int32_t state) {
    if (worker->slot_of_state[state] < 0) {
        memset(worker->sums + worker->slots_used * worker->slot_size, 0, worker->slot_size * sizeof(float));
        worker->state_of_slot[worker->slots_used] = state;
        worker->slot_of_state[state] = (int32_t)worker->slots_used++;
    }
    return worker->sums + worker->slot_of_state[state] * worker->slot_size;
}

#endif
