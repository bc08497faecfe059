/* Viterbi, forward and Baum-Welch over one token's chain of states.
 *
 * State s can only hold frames s + j, for j below frames - states + 1, so the lattice is indexed by (s, j) and no
 * unreachable cell is scored. A cell is reached by staying, from (s, j - 1), or by entering, from (s - 1, j). Long
 * tokens go a BLOCK of j at a time.
 *
 * The forward probability of a cell is held as exp(best) * surplus: the Viterbi score in the log domain, where
 * nothing underflows, times a factor of at least 1 for all the other paths. That needs only one exp a cell, which
 * vectorises. Posteriors then flow backwards by the fraction of each cell that came from entering.
 */

#define LARGEST_SURPLUS 1e12f /* beyond this it is folded into `best` */

/* One row of the Viterbi recursion. `arriving` holds the scores for entering this state, and is left holding those
 * for the next. Each cell's density is replaced by its margin: how much better staying is than entering. */
KW_INLINE void KW(best_row)(float *cells, int n, double stay, double leave, Edge *edge, double *arriving) {
    double staying = edge->best;
    for (ptrdiff_t j = 0; j < n; j++) {
        const double entering = arriving[j], best = staying > entering ? staying : entering, density = cells[j];
        cells[j] = (float)(staying - entering);
        staying = best + (density + stay);
        arriving[j] = best + (density + leave);
    }
    edge->best = staying;
}

/* The same row's surpluses, likewise in place. Each margin is replaced by the fraction that entered. */
KW_INLINE void KW(surplus_row)(int n, Edge *edge, double *arriving, float *surpluses, float *margins) {
    float kept[BLOCK], entered[BLOCK];
    for (ptrdiff_t j = 0; j < n; j += KW_LANES) {
        vf margin = vf_load(margins + j), loser = vf_exp(vf_min(margin, -margin));
        vf_store(kept + j, vf_select(margin < 0, loser, vf_all(1)));
        vf_store(entered + j, vf_select(margin < 0, vf_all(1), loser) * vf_load(surpluses + j));
    }
    double surplus = edge->surplus;
    for (ptrdiff_t j = 0; j < n; j++) surpluses[j] = (float)(surplus = surplus * kept[j] + entered[j]);
    edge->surplus = surplus;
    uint64_t large = 0;
    for (ptrdiff_t j = 0; j < n; j += KW_LANES) {
        vf_store(margins + j, vf_load(entered + j) / vf_load(surpluses + j));
        large |= (uint64_t)vf_above(vf_load(surpluses + j), vf_all(LARGEST_SURPLUS)) << j;
    }
    if (!(large & first_bits(n))) return;
    for (ptrdiff_t j = 0; j < n; j++) arriving[j] += log(surpluses[j]), surpluses[j] = 1;
    edge->best += log(surplus), edge->surplus = 1;
}

/* The token's log-likelihood, by all paths or the best. Fills the lattice unless the task is FORWARD. */
static double KW(sweep)(Worker *worker, int64_t token, int64_t next, const int32_t *chain, ptrdiff_t states,
                        ptrdiff_t span) {
    const Job *job = worker->job;
    const Pool *pool = &job->pool;
    const ptrdiff_t shares_step = job->task == BAUM_WELCH ? (pool->gaussians + 1) * BLOCK : 0;
    const int64_t start = job->starts[token];
    double arriving[BLOCK];
    float surpluses[BLOCK];
    int n = 0;
    for (ptrdiff_t s = 0; s < states; s++) worker->edges[s] = (Edge){NEVER, 1, 0};
    for (ptrdiff_t first = 0; first < span; first += BLOCK) {
        if (stopped(worker)) return -INFINITY;
        n = (int)smaller(span - first, BLOCK);
        KW(stage_frames)(worker, NULL, start + first, n + states - 1, job->occupancy ? ROWS | COLUMNS : COLUMNS);
        for (ptrdiff_t j = 0; j < BLOCK; j++) arriving[j] = NEVER, surpluses[j] = 1;
        if (first == 0) arriving[0] = 0;

        int64_t ahead = start + first + n + states - 1, ahead_end = ahead + smaller(span - first - n, BLOCK);
        if (first + n == span && next != token)
            ahead = job->starts[next], ahead_end = ahead + smaller(job->lengths[next], BLOCK + states);
        const int64_t portion = (ahead_end - ahead) / states + 1;

        float *lattice = worker->lattice + (job->task == FORWARD ? 0 : first * states);
        for (ptrdiff_t s = 0; s < states; s++) {
            KW(prefetch)(job, ahead + s * portion, smaller(portion, ahead_end - ahead - s * portion));
            KW(score_state)(worker, chain[s], s, n, worker->shares + s * shares_step, lattice + s * BLOCK);
        }
        for (ptrdiff_t s = 0; s < states; s++) {
            float *cells = lattice + s * BLOCK;
            KW(best_row)(cells, n, pool->stay[chain[s]], pool->leave[chain[s]], &worker->edges[s], arriving);
            if (job->task != VITERBI) KW(surplus_row)(n, &worker->edges[s], arriving, surpluses, cells);
        }
    }
    return arriving[n - 1] > NEVER / 2 ? arriving[n - 1] + log(surpluses[n - 1]) : -INFINITY;
}

static void KW(trace_back)(const float *lattice, const int32_t *chain, ptrdiff_t states, ptrdiff_t span,
                           int32_t *path) {
    for (ptrdiff_t s = states - 1, j = span - 1; s >= 0; s--)
        for (;; j--) {
            path[s + j] = chain[s];
            if (j == 0 || (s > 0 && lattice[(j & -BLOCK) * states + s * BLOCK + (j & (BLOCK - 1))] < 0)) break;
        }
}

/* One row of the backward pass. `leaving` holds the posteriors of moving on to the next state, and is left holding
 * those of entering this one. Returns the cells whose posterior is not negligible. */
KW_INLINE uint64_t KW(posterior_row)(const float *entered, int n, Edge *edge, float *leaving, uint64_t *leaves,
                                     float *posteriors) {
    double staying = edge->posterior;
    if (staying < FAINT && !*leaves) return 0;
    const int earliest = *leaves ? lowest_bit(*leaves) : n;
    int j = staying < FAINT ? highest_bit(*leaves) : n - 1;
    uint64_t counted = 0, enters = 0;
    for (; j >= 0 && (j >= earliest || staying >= FAINT); j--) {
        double posterior = staying + leaving[j];
        staying = posterior * (1.0 - entered[j]);
        posteriors[j] = (float)posterior;
        leaving[j] = posteriors[j] * entered[j];
        counted = 2 * counted + (posteriors[j] > NEGLIGIBLE);
        enters = 2 * enters + (leaving[j] >= FAINT);
    }
    edge->posterior = j < 0 ? staying : 0;
    *leaves = enters << (j + 1);
    return counted << (j + 1);
}

static void KW(flow_back)(Worker *worker, int64_t token, const int32_t *chain, ptrdiff_t states, ptrdiff_t span) {
    const Job *job = worker->job;
    float leaving[BLOCK], posteriors[2 * BLOCK] = {0}, densities[BLOCK];
    worker->edges[states - 1].posterior = 1;
    for (ptrdiff_t first = (span - 1) & -BLOCK; first >= 0 && !stopped(worker); first -= BLOCK) {
        const int n = (int)smaller(span - first, BLOCK);
        const int is_fresh = first + n == span; /* the sweep's last block is still staged and scored */
        if (!is_fresh) KW(stage_frames)(worker, NULL, job->starts[token] + first, n + states - 1, ROWS | COLUMNS);
        memset(leaving, 0, sizeof leaving);
        uint64_t leaves = 0;
        for (ptrdiff_t s = states - 1; s >= 0; s--) {
            const float *entered = worker->lattice + first * states + s * BLOCK;
            const uint64_t counted = KW(posterior_row)(entered, n, &worker->edges[s], leaving, &leaves, posteriors);
            if (!counted) continue;
            const int j = lowest_bit(counted), length = highest_bit(counted) + 1 - j;
            const float *shares = worker->shares + s * (job->pool.gaussians + 1) * BLOCK + j;
            if (!is_fresh) {
                KW(score_state)(worker, chain[s], s + j, length, worker->shares, densities);
                shares = worker->shares;
            }
            double *terms = job->terms ? job->terms + job->first_positions[token] + first + s + j : NULL;
            KW(credit)(worker, chain[s], s + j, length, posteriors + j, shares, terms);
        }
    }
}

/* Runs the job's task on one token, while prefetching the frames of the token `next`. */
static void KW(follow_token)(Worker *worker, int64_t token, int64_t next) {
    const Job *job = worker->job;
    const int32_t *chain = chain_of(job, token);
    const ptrdiff_t states = states_of(job, token), span = job->lengths[token] - states + 1;
    job->likelihoods[token] = states && span > 0 ? KW(sweep)(worker, token, next, chain, states, span) : -INFINITY;
    if (job->likelihoods[token] == -INFINITY) return;
    if (job->task == BAUM_WELCH) KW(flow_back)(worker, token, chain, states, span);
    if (job->task == VITERBI)
        KW(trace_back)(worker->lattice, chain, states, span, job->path + job->first_positions[token]);
}
