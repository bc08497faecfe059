/* Log-densities of a block of frames. Frames lie across the vector lanes, so no lane idles whatever the number of
 * Gaussians or dimensions, and a mixture is summed without leaving its lane. Lanes past the last frame hold
 * leftovers, which nothing reads. */

#undef TILE
#if KW_LANES == 16 || defined(__aarch64__)
#define TILE 4 /* vectors that fit in the registers beside each other, for each Gaussian of a group */
#else
#define TILE 2
#endif

/* Runs `call` with `name` a compile-time constant equal to `value`, from 1 to 4, so that its loops unroll. */
#define WITH_CONSTANT(name, value, call)            \
    switch (value) {                                \
    case 1: { enum { name = 1 }; call; } break;     \
    case 2: { enum { name = 2 }; call; } break;     \
    case 3: { enum { name = 3 }; call; } break;     \
    default: { enum { name = 4 }; call; }           \
    }

KW_INLINE ptrdiff_t KW(vectors_for)(ptrdiff_t n) { return (size_t)(n + KW_LANES - 1) / KW_LANES; }

KW_INLINE void KW(score_tile)(const Pool *pool, ptrdiff_t first, const float *columns, ptrdiff_t height, float *scores,
                              float *peaks, const int gaussians, const int vectors) {
    const ptrdiff_t dim = pool->dim;
    const float *scales = pool->scales + first * dim, *shifts = pool->shifts + first * dim;
    vf sums[GROUP][4];
    KW_UNROLL for (int m = 0; m < gaussians; m++)
        KW_UNROLL for (int v = 0; v < vectors; v++) sums[m][v] = (vf){0};
    for (ptrdiff_t d = 0; d < dim; d++, columns += height) {
        vf x[4];
        KW_UNROLL for (int v = 0; v < vectors; v++) x[v] = vf_load(columns + v * KW_LANES);
        KW_UNROLL for (int m = 0; m < gaussians; m++)
            KW_UNROLL for (int v = 0; v < vectors; v++) {
                vf distance = x[v] * scales[m * dim + d] + shifts[m * dim + d];
                sums[m][v] += distance * distance;
            }
    }
    KW_UNROLL for (int v = 0; v < vectors; v++) {
        vf peak = vf_load(peaks + v * KW_LANES);
        KW_UNROLL for (int m = 0; m < gaussians; m++) {
            const vf score = vf_max(pool->constants[first + m] - sums[m][v], vf_all(LEAST_SCORE));
            vf_store(scores + m * BLOCK + v * KW_LANES, score);
            peak = vf_max(peak, score);
        }
        vf_store(peaks + v * KW_LANES, peak);
    }
}

/* The weighted log-density under each of a state's Gaussians, (gaussians, BLOCK), of n staged frames from `first`.
 * One more row holds each frame's highest. */
static void KW(score_gaussians)(Worker *worker, ptrdiff_t state, ptrdiff_t first, int n, float *scores) {
    const Pool *pool = &worker->job->pool;
    const ptrdiff_t vectors = KW(vectors_for)(n);
    float *peaks = scores + pool->gaussians * BLOCK;
    for (ptrdiff_t v = 0; v < vectors; v++) vf_store(peaks + v * KW_LANES, vf_all(LEAST_SCORE));
    worker->work += vectors * KW_MOST_LANES * (pool->gaussians * (pool->dim + 8) + 100);
    for (ptrdiff_t m = 0; m < pool->gaussians; m += GROUP)
        for (ptrdiff_t v = 0; v < vectors; v += TILE)
            WITH_CONSTANT(GAUSSIANS, smaller(pool->gaussians - m, GROUP),
                WITH_CONSTANT(VECTORS, smaller(vectors - v, TILE),
                    KW(score_tile)(pool, state * pool->gaussians + m, worker->columns + first + v * KW_LANES,
                                   worker->height, scores + m * BLOCK + v * KW_LANES, peaks + v * KW_LANES,
                                   GAUSSIANS, VECTORS)))
}

KW_INLINE void KW(mix_tile)(float *scores, ptrdiff_t count, float *densities, const int vectors) {
    vf best[4], sum[4];
    KW_UNROLL for (int v = 0; v < vectors; v++)
        best[v] = vf_load(scores + count * BLOCK + v * KW_LANES), sum[v] = (vf){0};
    for (ptrdiff_t m = 0; m < count; m++)
        KW_UNROLL for (int v = 0; v < vectors; v++) {
            vf share = vf_exp(vf_load(scores + m * BLOCK + v * KW_LANES) - best[v]);
            vf_store(scores + m * BLOCK + v * KW_LANES, share);
            sum[v] += share;
        }
    KW_UNROLL for (int v = 0; v < vectors; v++) {
        vf_store(scores + count * BLOCK + v * KW_LANES, sum[v]);
        vf_store(densities + v * KW_LANES, best[v] + vf_log(sum[v]));
    }
}

/* Log-sums `count` rows of scores into n densities, given one more row with their peaks. Each row becomes its share,
 * and that last row their total. */
static void KW(mix)(float *scores, ptrdiff_t count, int n, float *densities) {
    const ptrdiff_t vectors = KW(vectors_for)(n);
    for (ptrdiff_t v = 0; v < vectors; v += TILE)
        WITH_CONSTANT(VECTORS, smaller(vectors - v, TILE),
            KW(mix_tile)(scores + v * KW_LANES, count, densities + v * KW_LANES, VECTORS))
}

/* A state's log-density of n staged frames from `first`, and its Gaussians' shares of each as mix() leaves them. */
KW_INLINE void KW(score_state)(Worker *worker, ptrdiff_t state, ptrdiff_t first, int n, float *shares,
                               float *densities) {
    KW(score_gaussians)(worker, state, first, n, shares);
    KW(mix)(shares, worker->job->pool.gaussians, n, densities);
}

KW_INLINE void KW(product_tile)(const float *factors, ptrdiff_t dim, const float *columns, ptrdiff_t height,
                                float *products, const int rows, const int vectors) {
    vf sums[GROUP][4];
    KW_UNROLL for (int m = 0; m < rows; m++)
        KW_UNROLL for (int v = 0; v < vectors; v++) sums[m][v] = (vf){0};
    for (ptrdiff_t d = 0; d < dim; d++, columns += height)
        KW_UNROLL for (int v = 0; v < vectors; v++) {
            vf x = vf_load(columns + v * KW_LANES);
            KW_UNROLL for (int m = 0; m < rows; m++) sums[m][v] += x * factors[m * dim + d];
        }
    KW_UNROLL for (int m = 0; m < rows; m++)
        KW_UNROLL for (int v = 0; v < vectors; v++) vf_store(products + m * BLOCK + v * KW_LANES, sums[m][v]);
}

/* The products, (rows, BLOCK), of up to a GROUP of rows of `factors` with n staged frames from `first`. */
static void KW(multiply)(Worker *worker, const float *factors, int rows, ptrdiff_t first, int n, float *products) {
    const ptrdiff_t vectors = KW(vectors_for)(n);
    for (ptrdiff_t v = 0; v < vectors; v += TILE)
        WITH_CONSTANT(FACTORS, rows,
            WITH_CONSTANT(VECTORS, smaller(vectors - v, TILE),
                KW(product_tile)(factors, worker->job->pool.dim, worker->columns + first + v * KW_LANES,
                                 worker->height, products + v * KW_LANES, FACTORS, VECTORS)))
}

static void KW(emit_frames)(Worker *worker, int64_t first, int64_t last) {
    const Job *job = worker->job;
    float densities[BLOCK];
    for (int64_t t = first; t < last && !stopped(worker); t += BLOCK) {
        int n = (int)smaller(last - t, BLOCK);
        KW(stage_frames)(worker, NULL, t, n, COLUMNS);
        for (ptrdiff_t state = 0; state < job->pool.states; state++) {
            KW(score_state)(worker, state, 0, n, worker->shares, densities);
            for (ptrdiff_t j = 0; j < n; j++) job->densities[(t + j) * job->pool.states + state] = densities[j];
        }
    }
}
