/* Likelihood ratios of adapted GMMs over each frame's best background Gaussians.
 *
 * Moving a mean by `step` adds step . (x - mean) / variance - |step / deviation|^2 / 2 to a log-density. Here the
 * models lie across the lanes, and frames are grouped by the Gaussians they chose, so each adapted mean is read once
 * for a chunk. A choice is numbered frame * (top + 1) + rank: the extra row is for mix().
 */

/* Writes the best Gaussians of n staged frames, and their scores, by choice. Returns the frames' log-density. */
static double KW(choose)(Worker *worker, int n, int32_t *chosen, float *chosen_scores, float *ranking) {
    const ptrdiff_t count = worker->job->pool.gaussians, top = worker->job->top;
    float *best = ranking, *names = ranking + (top + 1) * BLOCK, densities[BLOCK];
    KW(score_gaussians)(worker, 0, 0, n, worker->shares);
    for (ptrdiff_t i = 0; i < top * BLOCK; i++) best[i] = -INFINITY;
    for (ptrdiff_t m = 0; m < count; m++)
        for (int j = 0; j < n; j += KW_LANES) {
            vf score = vf_load(worker->shares + m * BLOCK + j), name = vf_all((float)m);
            if (!vf_above(score, vf_load(best + (top - 1) * BLOCK + j))) continue;
            for (ptrdiff_t i = j; i < top * BLOCK; i += BLOCK) {
                vf held = vf_load(best + i), held_name = vf_load(names + i);
                vi wins = score > held;
                vf_store(best + i, vf_max(score, held));
                vf_store(names + i, vf_select(wins, name, held_name));
                score = vf_min(score, held), name = vf_select(wins, held_name, name);
            }
        }
    for (int j = 0; j < n; j++)
        for (ptrdiff_t rank = 0; rank < top; rank++) {
            chosen[j * (top + 1) + rank] = (int32_t)names[rank * BLOCK + j];
            chosen_scores[j * (top + 1) + rank] = best[rank * BLOCK + j] - best[j];
        }
    for (int j = 0; j < n; j++)
        for (ptrdiff_t rank = 0; rank < top; rank++) best[rank * BLOCK + j] = chosen_scores[j * (top + 1) + rank];
    KW(mix)(best, top, n, densities);
    double total = 0;
    for (int j = 0; j < n; j++) total += densities[j];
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
    KW(stage)(worker, &means, job->means + gaussian * dim, NULL, model, n);
    vf costs[BLOCK / KW_LANES], products[GROUP][BLOCK / KW_LANES];
    const int vectors = KW(vectors_for)(n);
    for (int v = 0; v < vectors; v++) {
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
            for (int v = 0; v < vectors; v++)
                vf_store(scores + (ptrdiff_t)choices[i + row] * BLOCK + v * KW_LANES,
                         products[row][v] - costs[v] + chosen_scores[choices[i + row]]);
    }
    worker->work += choice_count * BLOCK * dim;
}

static void KW(score_top_n)(Worker *worker, int64_t first, int64_t last, double *ratios) {
    Job *job = worker->job;
    const ptrdiff_t length = last - first, count = job->pool.gaussians, top = job->top, size = length * (top + 1);
    int32_t *chosen = allocate(2 * size + count + 2, sizeof(int32_t));
    float *scores = allocate((size + 2 * top + 2) * BLOCK + (length + GROUP) * worker->width + size, sizeof(float));
    if (!chosen || !scores) {
        fail(job, NO_MEMORY);
        goto done;
    }
    int32_t *choices = chosen + size, *ends = choices + size;
    float *ranking = scores + size * BLOCK, *frames = ranking + (2 * top + 2) * BLOCK;
    float *pulls = frames + length * worker->width, *chosen_scores = pulls + GROUP * worker->width;

    double background = 0;
    for (ptrdiff_t t = 0; t < length; t += BLOCK) {
        int n = (int)smaller(length - t, BLOCK);
        KW(stage_frames)(worker, NULL, first + t, n);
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
            KW(mix)(scores + i * BLOCK, top, n, densities);
            for (int k = 0; k < n; k++) ratios[model + k] += densities[k];
        }
    }
done:
    free(chosen);
    free(scores);
}
