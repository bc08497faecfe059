/* Likelihood ratios of adapted GMMs over each frame's best background Gaussians.
 *
 * Moving a mean by `step` adds step . (x - mean) / variance - |step / deviation|^2 / 2 to a log-density. Here the
 * models lie across the lanes, and frames are grouped by the Gaussians they chose, so each adapted mean is read once
 * for a chunk. A choice is numbered frame * (top + 1) + rank: the extra row is for mix().
 */

/* Leaves in `best`, (top, BLOCK), each frame's highest scores in falling order. Nothing here branches on a score. */
static void KW(rank_scores)(const float *scores, ptrdiff_t count, ptrdiff_t top, int n, float *best) {
    for (ptrdiff_t i = 0; i < top * BLOCK; i++) best[i] = -INFINITY;
    for (ptrdiff_t j = 0; j < n; j += KW_LANES)
        for (ptrdiff_t m = 0; m < count; m += 2 * GROUP) {
            vf sinking[2 * GROUP];
            KW_UNROLL for (int i = 0; i < 2 * GROUP; i++)
                sinking[i] = m + i < count ? vf_load(scores + (m + i) * BLOCK + j) : vf_all(-INFINITY);
            for (float *place = best + j; place < best + top * BLOCK; place += BLOCK) {
                vf held = vf_load(place);
                KW_UNROLL for (int i = 0; i < 2 * GROUP; i++) {
                    const vf higher = vf_max(held, sinking[i]);
                    sinking[i] = vf_min(held, sinking[i]), held = higher;
                }
                vf_store(place, held);
            }
        }
}

/* Writes the best Gaussians of n staged frames, and their scores, by choice. Returns the frames' log-density. */
static double KW(choose)(Worker *worker, int n, int32_t *chosen, float *chosen_scores, float *best) {
    const ptrdiff_t count = worker->job->pool.gaussians, top = worker->job->top;
    const float *scores = worker->shares, *cutoffs = best + (top - 1) * BLOCK;
    ptrdiff_t next_above[BLOCK], next_tied[BLOCK]; /* ranks: ties with the cutoff fill from the last, while they fit */
    KW(score_gaussians)(worker, 0, 0, n, worker->shares);
    KW(rank_scores)(scores, count, top, n, best);
    for (ptrdiff_t j = 0; j < n; j++) next_above[j] = 0, next_tied[j] = top - 1;
    for (ptrdiff_t m = 0; m < count; m++, scores += BLOCK) {
        uint64_t below = 0;
        for (ptrdiff_t j = 0; j < n; j += KW_LANES)
            below |= (uint64_t)vf_above(vf_load(cutoffs + j), vf_load(scores + j)) << j;
        for (uint64_t frames = ~below & first_bits(n); frames; frames &= frames - 1) {
            const ptrdiff_t j = lowest_bit(frames), rank = scores[j] > cutoffs[j] ? next_above[j]++ : next_tied[j]--;
            if (scores[j] == cutoffs[j] && (rank < 0 || best[rank * BLOCK + j] > cutoffs[j])) continue;
            chosen[j * (top + 1) + rank] = (int32_t)m;
            chosen_scores[j * (top + 1) + rank] = scores[j] - best[j];
        }
    }
    for (ptrdiff_t j = 0; j < n; j++)
        for (ptrdiff_t rank = 0; rank < top; rank++) best[rank * BLOCK + j] = chosen_scores[j * (top + 1) + rank];
    float densities[BLOCK];
    memset(best + top * BLOCK, 0, BLOCK * sizeof(float));
    KW(mix)(best, top, n, densities);
    double total = 0;
    for (ptrdiff_t j = 0; j < n; j++) total += densities[j];
    return total;
}

/* Scores n models from `model` on under one Gaussian, for the choices listed. */
static void KW(rescore)(Worker *worker, ptrdiff_t gaussian, ptrdiff_t model, int n, const int32_t *choices,
                        ptrdiff_t choice_count, const float *frames, const float *chosen_scores, float *pulls,
                        float *scores) {
    const Job *job = worker->job;
    const ptrdiff_t dim = job->pool.dim, count = job->pool.gaussians;
    const float *scales = job->pool.scales + gaussian * dim, *shifts = job->pool.shifts + gaussian * dim;
    const Frames means = {(const char *)(job->adapted_means + gaussian * dim),
                          (const char *)(job->adapted_means + job->models * count * dim),
                          count * dim * sizeof(float), sizeof(float), 0};
    KW(stage)(worker, &means, job->means + gaussian * dim, NULL, model, n, COLUMNS);
    vf costs[BLOCK / KW_LANES], products[GROUP][BLOCK / KW_LANES];
    const ptrdiff_t vectors = KW(vectors_for)(n);
    for (ptrdiff_t v = 0; v < vectors; v++) {
        vf cost = {0};
        for (ptrdiff_t d = 0; d < dim; d++) {
            vf step = vf_load(worker->columns + d * worker->height + v * KW_LANES) * scales[d];
            cost += step * step;
        }
        costs[v] = cost;
    }
    for (ptrdiff_t i = 0; i < choice_count; i += GROUP) {
        const int rows = (int)smaller(choice_count - i, GROUP);
        for (int row = 0; row < rows; row++) {
            const float *x = frames + choices[i + row] / (int32_t)(job->top + 1) * worker->width;
            for (ptrdiff_t d = 0; d < dim; d += KW_LANES) {
                vf scale = vf_load(scales + d);
                vf_store(pulls + row * dim + d, (vf_load(x + d) * scale + vf_load(shifts + d)) * (scale + scale));
            }
        }
        KW(multiply)(worker, pulls, rows, 0, n, (float *)products);
        for (int row = 0; row < rows; row++)
            for (ptrdiff_t v = 0; v < vectors; v++)
                vf_store(scores + (ptrdiff_t)choices[i + row] * BLOCK + v * KW_LANES,
                         products[row][v] - costs[v] + chosen_scores[choices[i + row]]);
    }
    worker->work += choice_count * BLOCK * dim;
}

static void KW(score_top_n)(Worker *worker, int64_t first, int64_t last, double *ratios) {
    Job *job = worker->job;
    const ptrdiff_t length = last - first, count = job->pool.gaussians, top = job->top, size = length * (top + 1);
    int32_t *chosen = allocate(2 * size + count + 2, sizeof(int32_t));
    float *scores = allocate((size + top + 1) * BLOCK + (length + GROUP) * worker->width + size, sizeof(float));
    if (!chosen || !scores) {
        fail(job, NO_MEMORY);
        goto done;
    }
    int32_t *choices = chosen + size, *ends = choices + size;
    float *ranking = scores + size * BLOCK, *frames = ranking + (top + 1) * BLOCK;
    float *pulls = frames + length * worker->width, *chosen_scores = pulls + GROUP * worker->width;

    double background = 0;
    for (ptrdiff_t t = 0; t < length; t += BLOCK) {
        int n = (int)smaller(length - t, BLOCK);
        KW(stage_frames)(worker, NULL, first + t, n, ROWS | COLUMNS);
        memcpy(frames + t * worker->width, worker->rows, n * worker->width * sizeof(float));
        background += KW(choose)(worker, n, chosen + t * (top + 1), chosen_scores + t * (top + 1), ranking);
    }
    memset(ends, 0, (count + 2) * sizeof(int32_t));
    for (ptrdiff_t i = 0; i < size; i += top + 1)
        for (ptrdiff_t rank = 0; rank < top; rank++) ends[chosen[i + rank] + 2]++;
    for (ptrdiff_t m = 0; m < count; m++) ends[m + 2] += ends[m + 1];
    for (ptrdiff_t i = 0; i < size; i += top + 1)
        for (ptrdiff_t rank = 0; rank < top; rank++) choices[ends[chosen[i + rank] + 1]++] = (int32_t)(i + rank);

    for (ptrdiff_t model = 0; model < job->models && !stopped(worker); model += BLOCK) {
        const int n = (int)smaller(job->models - model, BLOCK);
        for (ptrdiff_t m = 0; m < count; m++)
            if (ends[m + 1] > ends[m])
                KW(rescore)(worker, m, model, n, choices + ends[m], ends[m + 1] - ends[m], frames, chosen_scores,
                            pulls, scores);
        float densities[BLOCK];
        for (int k = 0; k < n; k++) ratios[model + k] = -background;
        for (ptrdiff_t i = 0; i < size; i += top + 1) {
            for (int k = 0; k < n; k += KW_LANES) {
                vf peak = vf_all(LEAST_SCORE);
                for (ptrdiff_t rank = 0; rank < top; rank++)
                    peak = vf_max(vf_load(scores + (i + rank) * BLOCK + k), peak);
                vf_store(scores + (i + top) * BLOCK + k, peak);
            }
            KW(mix)(scores + i * BLOCK, top, n, densities);
            for (int k = 0; k < n; k++) ratios[model + k] += densities[k];
        }
    }
done:
    release(chosen);
    release(scores);
}
