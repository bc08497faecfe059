/* Accumulates posteriors into statistics, or into a linear term for each frame. Most posteriors are negligible, so
 * each group of Gaussians visits only the frames where one of them counts. */

KW_INLINE void KW(sum_tile)(const float *posteriors, uint64_t frames, const float *rows, ptrdiff_t width, float *sums,
                            const int squared, const int gaussians, const int vectors) {
    vf totals[GROUP][4];
    KW_UNROLL for (int m = 0; m < gaussians; m++)
        KW_UNROLL for (int v = 0; v < vectors; v++) totals[m][v] = (vf){0};
    for (; frames; frames &= frames - 1) {
        const ptrdiff_t j = lowest_bit(frames);
        vf x[4];
        KW_UNROLL for (int v = 0; v < vectors; v++) {
            x[v] = vf_load(rows + j * width + v * KW_LANES);
            if (squared) x[v] *= x[v];
        }
        KW_UNROLL for (int m = 0; m < gaussians; m++)
            KW_UNROLL for (int v = 0; v < vectors; v++) totals[m][v] += x[v] * posteriors[m * BLOCK + j];
    }
    KW_UNROLL for (int m = 0; m < gaussians; m++)
        KW_UNROLL for (int v = 0; v < vectors; v++) {
            float *sum = sums + m * width + v * KW_LANES;
            vf_store(sum, vf_load(sum) + totals[m][v]);
        }
}

KW_INLINE void KW(sum_group)(const float *posteriors, int gaussians, uint64_t frames, const float *rows,
                             ptrdiff_t width, float *sums, const int squared) {
    const ptrdiff_t most = larger(TILE, 3); /* sums need fewer spare registers than scores do */
    for (ptrdiff_t v = 0, left = width / KW_LANES, step; left; v += step, left -= step) {
        step = left == most + 1 ? most - 1 : smaller(left, most); /* a last tile of one vector would stall */
        WITH_CONSTANT(GAUSSIANS, gaussians,
            WITH_CONSTANT(VECTORS, step,
                KW(sum_tile)(posteriors, frames, rows + v * KW_LANES, width, sums + v * KW_LANES, squared, GAUSSIANS,
                             VECTORS)))
    }
}

/* Scales a group's shares into posteriors. Returns the frames where they are not all negligible. */
KW_INLINE uint64_t KW(weigh_group)(const float *shares, const vf *scale, ptrdiff_t vectors, float *posteriors,
                                   const int gaussians) {
    uint64_t frames = 0;
    KW_UNROLL for (int v = 0; v < BLOCK / KW_LANES; v++) {
        if (v >= vectors) break;
        vf largest;
        KW_UNROLL for (int m = 0; m < gaussians; m++) {
            const vf posterior = vf_load(shares + m * BLOCK + v * KW_LANES) * scale[v];
            largest = m ? vf_max(posterior, largest) : posterior;
            vf_store(posteriors + m * BLOCK + v * KW_LANES, (vf)((vi)posterior & (posterior > FAINT)));
        }
        frames |= (uint64_t)vf_above(largest, vf_all(NEGLIGIBLE)) << v * KW_LANES;
    }
    return frames;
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
    const ptrdiff_t vectors = KW(vectors_for)(n);
    for (ptrdiff_t v = 0; v < vectors; v++) {
        scale[v] = vf_load(in_state + v * KW_LANES) / vf_load(shares + count * BLOCK + v * KW_LANES);
        term_sums[v] = (vf){0};
    }
    for (ptrdiff_t group = 0; group < count; group += GROUP) {
        const int gaussians = (int)smaller(count - group, GROUP);
        uint64_t frames;
        WITH_CONSTANT(GAUSSIANS, gaussians,
            frames = KW(weigh_group)(shares + group * BLOCK, scale, vectors, (float *)posteriors, GAUSSIANS))
        if (!(frames &= first_bits(n))) continue;
        if (terms) {
            const ptrdiff_t index = state * count + group;
            KW(multiply)(worker, job->slopes + index * job->pool.dim, gaussians, first, n, (float *)products);
            for (ptrdiff_t v = 0; v < vectors; v++) {
                vf term = {0};
                for (ptrdiff_t m = 0; m < gaussians; m++)
                    term += posteriors[m][v] * (products[m][v] + job->offsets[index + m]);
                const vi is_counted = (1 << VI_LANES & (int32_t)(frames >> v * KW_LANES & 0xffff)) != 0;
                term_sums[v] += (vf)((vi)term & is_counted);
            }
            continue;
        }
        KW(sum_group)((float *)posteriors, gaussians, frames, rows, width, sums + group * width, 0);
        if (job->second_order)
            KW(sum_group)((float *)posteriors, gaussians, frames, rows, width, sums + (count + group) * width, 1);
    }
    if (terms)
        for (ptrdiff_t j = 0; j < n; j++) terms[j] += ((float *)term_sums)[j];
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
static void KW(follow_alignment)(Worker *worker, int64_t first, int64_t last, double *total_density) {
    const Job *job = worker->job;
    float densities[BLOCK], certain[BLOCK];
    for (ptrdiff_t j = 0; j < BLOCK; j++) certain[j] = 1;
    const int is_cold = job->frames.end - job->frames.data > CACHE_BYTES;
    int32_t state = 0;
    double total = 0;
    for (int64_t i = first, n; i < last && !stopped(worker); i += n) {
        while (job->state_ends[state] <= i) state++;
        n = smaller(smaller(job->state_ends[state], last) - i, BLOCK);
        KW(stage_frames)(worker, job->ordered_frames + i, 0, n, job->terms ? COLUMNS : ROWS | COLUMNS);
        for (int64_t next = i + n; is_cold && next < smaller(last, i + 2 * n); next++)
            KW(prefetch)(job, job->ordered_frames[next], 1);
        KW(score_state)(worker, state, 0, n, worker->shares, densities);
        if (job->terms) {
            double terms[BLOCK] = {0};
            KW(credit)(worker, state, 0, n, certain, worker->shares, terms);
            for (ptrdiff_t j = 0; j < n; j++) job->terms[job->order[i + j]] = terms[j];
        } else {
            KW(credit)(worker, state, 0, n, certain, worker->shares, NULL);
            for (ptrdiff_t j = 0; j < n; j++) total += densities[j];
        }
    }
    *total_density = total;
}
