/* What posteriors are spent on: sums of frames, or a linear term for each frame. Most posteriors are negligible, so
 * each group of Gaussians visits only the frames where one of them counts. */

KW_INLINE void KW(sum_tile)(const float *posteriors, uint64_t frames, const float *rows, ptrdiff_t width, float *sums,
                            const int squared, const int gaussians, const int vectors) {
    vf totals[GROUP][4];
    KW_UNROLL for (int m = 0; m < gaussians; m++)
        KW_UNROLL for (int v = 0; v < vectors; v++) totals[m][v] = (vf){0};
    for (; frames; frames &= frames - 1) {
        int j = lowest_bit(frames);
        KW_UNROLL for (int v = 0; v < vectors; v++) {
            vf x = vf_load(rows + j * width + v * KW_LANES);
            if (squared) x *= x;
            KW_UNROLL for (int m = 0; m < gaussians; m++) totals[m][v] += x * posteriors[m * BLOCK + j];
        }
    }
    KW_UNROLL for (int m = 0; m < gaussians; m++)
        KW_UNROLL for (int v = 0; v < vectors; v++) {
            float *sum = sums + m * width + v * KW_LANES;
            vf_store(sum, vf_load(sum) + totals[m][v]);
        }
}

KW_INLINE void KW(sum_group)(const float *posteriors, int gaussians, uint64_t frames, const float *rows,
                             ptrdiff_t width, float *sums, const int squared) {
    const ptrdiff_t vectors = width / KW_LANES;
    for (ptrdiff_t v = 0; v < vectors; v += TILE)
        WITH_CONSTANT(GAUSSIANS, gaussians,
            WITH_CONSTANT(VECTORS, smaller(vectors - v, TILE),
                KW(sum_tile)(posteriors, frames, rows + v * KW_LANES, width, sums + v * KW_LANES, squared, GAUSSIANS,
                             VECTORS)))
}

/* Credits n staged frames from `first` to a state. `in_state` is the state's posterior for each, and `shares` is as
 * score_state() left it. Frame terms, if they are wanted, are added to `terms`. */
static void KW(credit)(Worker *worker, int32_t state, ptrdiff_t first, int n, const float *in_state,
                       const float *shares, double *terms) {
    const Job *job = worker->job;
    const ptrdiff_t count = job->pool.gaussians, width = worker->width;
    const float *rows = worker->rows + first * width;
    float *sums = terms ? NULL : sums_of(worker, state);
    vf scale[BLOCK / KW_LANES], posteriors[GROUP][BLOCK / KW_LANES], products[GROUP][BLOCK / KW_LANES];
    vf term_sums[BLOCK / KW_LANES];
    const int vectors = KW(vectors_for)(n);
    for (int v = 0; v < vectors; v++) {
        scale[v] = vf_load(in_state + v * KW_LANES) / vf_load(shares + count * BLOCK + v * KW_LANES);
        term_sums[v] = (vf){0};
    }
    for (ptrdiff_t group = 0; group < count; group += GROUP) {
        const int gaussians = (int)smaller(count - group, GROUP);
        uint64_t frames = 0;
        for (int v = 0; v < vectors; v++) {
            vf largest = {0};
            KW_UNROLL for (int m = 0; m < GROUP; m++) if (m < gaussians) {
                vf posterior = vf_load(shares + (group + m) * BLOCK + v * KW_LANES) * scale[v];
                posteriors[m][v] = (vf)((vi)posterior & (posterior > NEGLIGIBLE));
                largest = vf_max(posterior, largest);
            }
            frames |= (uint64_t)vf_above(largest, vf_all(NEGLIGIBLE)) << v * KW_LANES;
        }
        if (!(frames &= first_bits(n))) continue;
        if (terms) {
            const ptrdiff_t index = state * count + group;
            KW(multiply)(worker, job->slopes + index * job->pool.dim, gaussians, first, n, (float *)products);
            for (int m = 0; m < gaussians; m++)
                for (int v = 0; v < vectors; v++)
                    term_sums[v] += posteriors[m][v] * (products[m][v] + job->offsets[index + m]);
            continue;
        }
        KW(sum_group)((float *)posteriors, gaussians, frames, rows, width, sums + group * width, 0);
        if (job->second_order)
            KW(sum_group)((float *)posteriors, gaussians, frames, rows, width, sums + (count + group) * width, 1);
    }
    if (terms)
        for (int j = 0; j < n; j++) terms[j] += ((float *)term_sums)[j];
}

/* Moves a chunk's centred float32 sums into the job's uncentred float64 totals. */
static void KW(merge)(Worker *worker) {
    const Job *job = worker->job;
    const ptrdiff_t count = job->pool.gaussians, dim = job->pool.dim, width = worker->width;
    const float *restrict centre = job->pool.centre;
    for (ptrdiff_t slot = 0; slot < worker->slots_used; slot++) {
        const int32_t state = worker->state_of_slot[slot];
        worker->slot_of_state[state] = -1;
        for (ptrdiff_t m = 0; m < count; m++) {
            const float *restrict sums = worker->sums + slot * worker->slot_size + m * width;
            const ptrdiff_t index = state * count + m;
            const double occupancy = sums[dim];
            if (occupancy == 0) continue;
            job->occupancy[index] += occupancy;
            double *restrict first = job->first_order + index * dim;
            for (ptrdiff_t d = 0; d < dim; d++) first[d] += sums[d] + centre[d] * occupancy;
            if (!job->second_order) continue;
            double *restrict second = job->second_order + index * dim;
            for (ptrdiff_t d = 0; d < dim; d++)
                second[d] += sums[count * width + d] + centre[d] * (2.0 * sums[d] + centre[d] * occupancy);
        }
    }
    worker->slots_used = 0;
}

/* Frames whose states are known, sorted by state so that they fill the lanes however short each stay was. */
static void KW(follow_alignment)(Worker *worker, int64_t first, int64_t last) {
    const Job *job = worker->job;
    float densities[BLOCK], certain[BLOCK];
    for (int j = 0; j < BLOCK; j++) certain[j] = 1;
    for (int64_t i = first; i < last && !stopped(worker);) {
        const int64_t *positions = job->order + i;
        const int32_t state = job->alignment[positions[0]];
        int n = 1;
        while (n < smaller(last - i, BLOCK) && job->alignment[positions[n]] == state) n++;
        KW(stage_frames)(worker, job->ordered_frames + i, 0, n);
        i += n;
        for (int64_t next = i; next < smaller(last, i + n); next++) KW(prefetch)(job, job->ordered_frames[next]);
        KW(score_state)(worker, state, 0, n, worker->shares, densities);
        if (job->densities)
            for (int j = 0; j < n; j++) job->densities[positions[j]] = densities[j];
        if (job->occupancy) KW(credit)(worker, state, 0, n, certain, worker->shares, NULL);
        if (job->terms) {
            double terms[BLOCK] = {0};
            KW(credit)(worker, state, 0, n, certain, worker->shares, terms);
            for (int j = 0; j < n; j++) job->terms[positions[j]] = terms[j];
        }
    }
}
