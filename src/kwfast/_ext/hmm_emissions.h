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

KW_INLINE int KW(vectors_for)(ptrdiff_t n) { return (int)((size_t)(n + KW_LANES - 1) / KW_LANES); }

/* Writes one frame less `centre`, then a 1 and zeros. Returns nonzero if a value is NaN or too large to square. */
KW_INLINE unsigned KW(stage_row)(const Frames *frames, int64_t index, const float *centre, ptrdiff_t dim, float *row) {
    const char *source = frames->data + index * frames->row_step;
    const float *values = (const float *)source;
    ptrdiff_t whole = dim & -KW_LANES;
    int direct = !frames->is_double && frames->column_step == sizeof(float) &&
                 frames->end - source >= (whole + KW_LANES) * (ptrdiff_t)sizeof(float);
    vf sizes = {0};
    if (direct) {
        for (ptrdiff_t d = 0; d < whole; d += KW_LANES) {
            vf x = vf_load(values + d) - vf_load(centre + d);
            vf_store(row + d, x);
            sizes += x * x;
        }
        vf x = (vf)((vi)(vf_load(values + whole) - vf_load(centre + whole)) & (VI_LANES < (int32_t)(dim - whole)));
        sizes += x * x;
        vf_store(row + whole, x + (vf)((vi)vf_all(1) & (VI_LANES == (int32_t)(dim - whole))));
    } else if (frames->is_double && frames->column_step == sizeof(double) &&
               frames->end - source >= (whole + KW_LANES) * (ptrdiff_t)sizeof(double)) {
        typedef double doubles __attribute__((vector_size(8 * KW_LANES), aligned(8), may_alias));
        for (ptrdiff_t d = 0; d <= whole; d += KW_LANES) {
            vf x = __builtin_convertvector(*(const doubles *)(source + d * sizeof(double)), vf) - vf_load(centre + d);
            x = (vf)((vi)x & (VI_LANES < (int32_t)(dim - d)));
            sizes += x * x;
            vf_store(row + d, x + (vf)((vi)vf_all(1) & (VI_LANES == (int32_t)(dim - d))));
        }
    } else {
        vf_store(row + whole, (vf){0});
        for (ptrdiff_t d = 0; d < dim; d++, source += frames->column_step)
            row[d] = (frames->is_double ? (float)*(const double *)source : *(const float *)source) - centre[d];
        row[dim] = 1;
        for (ptrdiff_t d = 0; d <= whole; d += KW_LANES) sizes += vf_load(row + d) * vf_load(row + d);
    }
    return vf_above(vf_all(1e30f), sizes) ^ (unsigned)first_bits(KW_LANES);
}

/* Fills the worker's rows and columns with n frames: those listed in `indices`, or else those from `first` on. */
static void KW(stage)(Worker *worker, const Frames *source, const float *centre, const int64_t *indices,
                      int64_t first, ptrdiff_t n) {
    const Frames frames = *source;
    const ptrdiff_t dim = worker->job->pool.dim, width = worker->width, height = worker->height;
    float *rows = worker->rows, *columns = worker->columns;
    unsigned bad = 0;
    for (ptrdiff_t t = 0; t < n; t++)
        bad |= KW(stage_row)(&frames, indices ? indices[t] : first + t, centre, dim, rows + t * width);
    if (bad) fail(worker->job, BAD_FRAME);
    for (ptrdiff_t t = 0; t < n; t += KW_LANES)
        for (ptrdiff_t d = 0; d < dim; d += KW_LANES) {
            vf square[KW_LANES];
            KW_UNROLL for (int i = 0; i < KW_LANES; i++) square[i] = vf_load(rows + (t + i) * width + d);
            vf_transpose(square);
            KW_UNROLL for (int i = 0; i < KW_LANES; i++) vf_store(columns + (d + i) * height + t, square[i]);
        }
}

KW_INLINE void KW(stage_frames)(Worker *worker, const int64_t *indices, int64_t first, ptrdiff_t n) {
    KW(stage)(worker, &worker->job->frames, worker->job->pool.centre, indices, first, n);
}

/* Asks for frames that will be staged soon, so that they arrive during the arithmetic. */
KW_INLINE void KW(prefetch)(const Job *job, int64_t frame) {
    const char *row = job->frames.data + frame * job->frames.row_step;
    ptrdiff_t size = job->pool.dim * (job->frames.is_double ? 8 : 4);
    for (ptrdiff_t byte = 0; byte < size; byte += 64) __builtin_prefetch((const void *)((uintptr_t)row + byte), 0, 2);
}

KW_INLINE void KW(score_tile)(const Pool *pool, ptrdiff_t first, const float *columns, ptrdiff_t height, float *scores,
                              const int gaussians, const int vectors) {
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
    KW_UNROLL for (int m = 0; m < gaussians; m++)
        KW_UNROLL for (int v = 0; v < vectors; v++)
            vf_store(scores + m * BLOCK + v * KW_LANES,
                     vf_max(pool->constants[first + m] - sums[m][v], vf_all(LEAST_SCORE)));
}

/* The weighted log-density under each of a state's Gaussians, (gaussians, BLOCK), of n staged frames from `first`. */
static void KW(score_gaussians)(Worker *worker, ptrdiff_t state, ptrdiff_t first, int n, float *scores) {
    const Pool *pool = &worker->job->pool;
    const int vectors = KW(vectors_for)(n);
    worker->work += vectors * KW_MOST_LANES * (pool->gaussians * (pool->dim + 8) + 100);
    for (ptrdiff_t m = 0; m < pool->gaussians; m += GROUP)
        for (int v = 0; v < vectors; v += TILE)
            WITH_CONSTANT(GAUSSIANS, smaller(pool->gaussians - m, GROUP),
                WITH_CONSTANT(VECTORS, smaller(vectors - v, TILE),
                    KW(score_tile)(pool, state * pool->gaussians + m, worker->columns + first + v * KW_LANES,
                                   worker->height, scores + m * BLOCK + v * KW_LANES, GAUSSIANS, VECTORS)))
}

KW_INLINE void KW(mix_tile)(float *scores, ptrdiff_t count, float *densities, const int vectors) {
    vf best[4], sum[4];
    KW_UNROLL for (int v = 0; v < vectors; v++) best[v] = vf_all(LEAST_SCORE), sum[v] = (vf){0};
    for (ptrdiff_t m = 0; m < count; m++)
        KW_UNROLL for (int v = 0; v < vectors; v++) best[v] = vf_max(best[v], vf_load(scores + m * BLOCK + v * KW_LANES));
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

/* Log-sums `count` rows of scores into n densities. Each row becomes its share, and a last row holds their total. */
static void KW(mix)(float *scores, ptrdiff_t count, int n, float *densities) {
    const int vectors = KW(vectors_for)(n);
    for (int v = 0; v < vectors; v += TILE)
        WITH_CONSTANT(VECTORS, smaller(vectors - v, TILE),
            KW(mix_tile)(scores + v * KW_LANES, count, densities + v * KW_LANES, VECTORS))
}

/* A state's log-density of n staged frames from `first`, and its Gaussians' shares of each as mix() leaves them. */
KW_INLINE void KW(score_state)(Worker *worker, ptrdiff_t state, ptrdiff_t first, int n, float *shares, float *densities) {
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
    const int vectors = KW(vectors_for)(n);
    for (int v = 0; v < vectors; v += TILE)
        WITH_CONSTANT(ROWS, rows,
            WITH_CONSTANT(VECTORS, smaller(vectors - v, TILE),
                KW(product_tile)(factors, worker->job->pool.dim, worker->columns + first + v * KW_LANES,
                                 worker->height, products + v * KW_LANES, ROWS, VECTORS)))
}

static void KW(emit_frames)(Worker *worker, int64_t first, int64_t last) {
    const Job *job = worker->job;
    float densities[BLOCK];
    for (int64_t t = first; t < last && !stopped(worker); t += BLOCK) {
        int n = (int)smaller(last - t, BLOCK);
        KW(stage_frames)(worker, NULL, t, n);
        for (ptrdiff_t state = 0; state < job->pool.states; state++) {
            KW(score_state)(worker, state, 0, n, worker->shares, densities);
            for (int j = 0; j < n; j++) job->densities[(t + j) * job->pool.states + state] = densities[j];
        }
    }
}
