/* Copies frames, less a centre, into a worker's rows (for sums) and its columns (for scores). */

/* A frame as float32 values from which whole vectors can be read: in place if possible, or else copied to `spare`. */
KW_INLINE const float *KW(readable)(const Frames *frames, int64_t index, ptrdiff_t dim, ptrdiff_t width, float *spare) {
    const char *source = frames->data + index * frames->row_step;
    const ptrdiff_t size = frames->is_double ? sizeof(double) : sizeof(float);
    if (frames->column_step != size || frames->end - source < width * size) {
        for (ptrdiff_t d = 0; d < dim; d++, source += frames->column_step)
            spare[d] = frames->is_double ? (float)*(const double *)source : *(const float *)source;
        return spare;
    }
    if (!frames->is_double) return (const float *)source;
    typedef double doubles __attribute__((vector_size(8 * KW_LANES), aligned(8), may_alias));
    for (ptrdiff_t d = 0; d < width; d += KW_LANES)
        vf_store(spare + d, __builtin_convertvector(*(const doubles *)(source + d * size), vf));
    return spare;
}

/* Stages dimensions d onwards of one vector of frames, as a square. Returns the sum of the values' squares. */
KW_INLINE vf KW(stage_square)(const Worker *worker, const float *const *frames, const float *centre, ptrdiff_t t,
                              ptrdiff_t d, int wanted) {
    const ptrdiff_t width = worker->width, height = worker->height;
    const int32_t left = (int32_t)smaller(worker->job->pool.dim - d, KW_LANES);
    float *rows = worker->rows + t * width + d, *columns = worker->columns + d * height + t;
    const vf middle = vf_load(centre + d), tail = (vf)((vi)vf_all(1) & (VI_LANES == left));
    const vi is_value = VI_LANES < left;
    vf square[KW_LANES], sizes[4] = {{0}};
    KW_UNROLL for (int i = 0; i < KW_LANES; i++) {
        square[i] = (vf)(((vi)(vf_load(frames[i] + d) - middle) & is_value) | (vi)tail);
        sizes[i % 4] += square[i] * square[i];
    }
    if (wanted & ROWS) KW_UNROLL for (int i = 0; i < KW_LANES; i++) vf_store(rows + i * width, square[i]);
    if (wanted & COLUMNS && left > KW_LANES / 2) {
        vf_transpose(square);
        KW_UNROLL for (int i = 0; i < KW_LANES; i++) vf_store(columns + i * height, square[i]);
    } else if (wanted & COLUMNS && left) { /* the compiler drops half of the shuffles */
        vf_transpose(square);
        KW_UNROLL for (int i = 0; i < KW_LANES / 2; i++) vf_store(columns + i * height, square[i]);
    }
    return sizes[0] + sizes[1] + (sizes[2] + sizes[3]);
}

/* Stages n frames: those listed in `indices`, or else those from `first` on. Fails the job if a value is NaN or too
 * large to square. */
static void KW(stage)(Worker *worker, const Frames *source, const float *centre, const int64_t *indices,
                      int64_t first, ptrdiff_t n, int wanted) {
    const Frames frames = *source;
    const ptrdiff_t dim = worker->job->pool.dim, width = worker->width;
    unsigned fine = (unsigned)first_bits(KW_LANES);
    for (ptrdiff_t t = 0; t < n; t += KW_LANES) {
        const float *values[KW_LANES];
        const ptrdiff_t count = smaller(n - t, KW_LANES);
        for (ptrdiff_t i = 0; i < count; i++)
            values[i] = KW(readable)(&frames, indices ? indices[t + i] : first + t + i, dim, width,
                                     worker->rows + (t + i) * width);
        for (ptrdiff_t i = count; i < KW_LANES; i++) values[i] = centre;
        for (ptrdiff_t d = 0; d < width; d += KW_LANES)
            fine &= vf_above(vf_all(KW_LANES * 1e30f), KW(stage_square)(worker, values, centre, t, d, wanted));
    }
    if (fine != first_bits(KW_LANES)) fail(worker->job, BAD_FRAME);
}

KW_INLINE void KW(stage_frames)(Worker *worker, const int64_t *indices, int64_t first, ptrdiff_t n, int wanted) {
    KW(stage)(worker, &worker->job->frames, worker->job->pool.centre, indices, first, n, wanted);
}

/* Prefetches frames that will be staged soon, so that loading overlaps the arithmetic. The addresses need not exist. */
KW_INLINE void KW(prefetch)(const Job *job, int64_t first, ptrdiff_t count) {
    const ptrdiff_t step = job->frames.row_step;
    ptrdiff_t size = job->pool.dim * (job->frames.is_double ? sizeof(double) : sizeof(float));
    if (step == size && count > 0) size *= count, count = 1;
    for (uintptr_t row = (uintptr_t)job->frames.data + first * step; count > 0; count--, row += step)
        for (uintptr_t line = row & -64; line < row + size + 32 /* a last vector reads on */; line += 64)
            __builtin_prefetch((const void *)line, 0, 2);
}
