/* The recursions of hmm_chains.h for a bunch of short tokens that share a chain, one token in each vector lane.
 *
 * A short token on its own fills its last vector badly, and its recursion is scalar. In lockstep a block holds STEPS
 * consecutive frames of each token, and the lattice is (blocks, states, STEPS, lanes). A lane whose token has ended
 * repeats the last frame, and nothing reads its scores.
 */

#define STEPS (BLOCK / KW_LANES)
#define KW_EVERY_LANE(i) _Pragma("GCC unroll 1") for (int i = 0; i < KW_LANES; i++) /* vectorised, not unrolled */

/* Fills `bunch` with the first of these tokens and those behind it that share its chain. The longest come first.
 * Returns whether that is quicker than following them one by one. */
static int KW(gather_bunch)(const Job *job, const int64_t *tokens, ptrdiff_t waiting, Bunch *bunch) {
    const int32_t *chain = chain_of(job, tokens[0]);
    const ptrdiff_t states = states_of(job, tokens[0]), longest = job->lengths[tokens[0]];
    if (!states || (longest + BLOCK) * states > MOST_LOCKSTEP_CELLS / (job->pool.gaussians + 2)) return 0;
    ptrdiff_t count = 0, lanes_alone = 0;
    for (; count < smaller(waiting, KW_LANES); count++) {
        const int64_t token = tokens[count], length = job->lengths[token];
        if (length < states || states_of(job, token) != states) break;
        if (count && length > job->lengths[tokens[count - 1]]) break;
        if (count && memcmp(chain_of(job, token), chain, states * sizeof *chain)) break;
        lanes_alone += round_up(length - states + 1, KW_LANES);
    }
    if (!count || 3 * lanes_alone < 2 * KW_LANES * (longest - states + 1)) return 0;
    const ptrdiff_t queued = job->queue + job->bounds[job->chunks] - tokens;
    *bunch = (Bunch){tokens, chain, count, states, longest, longest - states + 1, queued};
    return 1;
}

/* Stages the block from time `first` to `end`, in the lattice's order. */
static void KW(stage_bunch)(Worker *worker, const Bunch *bunch, ptrdiff_t first, ptrdiff_t end, int wanted) {
    const Job *job = worker->job;
    int64_t frames[BLOCK];
    for (int lane = 0; lane < KW_LANES; lane++) {
        const int64_t token = bunch->tokens[smaller(lane, bunch->count - 1)];
        const int64_t start = job->starts[token] + first, last = job->starts[token] + job->lengths[token] - 1;
        KW_UNROLL for (int step = 0; step < STEPS; step++) frames[step * KW_LANES + lane] = smaller(start + step, last);
    }
    KW(stage_frames)(worker, frames, 0, (end - first) * KW_LANES, wanted);
}

/* Prefetches a lane's block from time `first`. Past the last block, it prefetches the next bunch's first. */
KW_INLINE void KW(prefetch_lane)(const Job *job, const Bunch *bunch, ptrdiff_t lane, ptrdiff_t first) {
    if (first == bunch->longest) lane += bunch->count, first = 0;
    if (lane < bunch->queued) KW(prefetch)(job, job->starts[bunch->tokens[lane]] + first, STEPS);
}

KW_INLINE float *KW(cell_at)(float *lattice, const Bunch *bunch, size_t t, ptrdiff_t s) {
    return lattice + (t / STEPS * bunch->states + s) * BLOCK + t % STEPS * KW_LANES;
}

/* Moves one state's forward scores, which follow those of the state before it, past a frame. The cell's densities
 * are replaced by its margins for VITERBI, and otherwise by the fractions that entered. */
KW_INLINE void KW(advance)(Task task, double *restrict scores, double stay, double enter, float *restrict cell) {
    float margins[KW_LANES], excesses[KW_LANES];
    KW_EVERY_LANE(i) {
        const double staying = scores[i] + stay, entering = scores[i - KW_LANES] + enter;
        margins[i] = (float)(staying - entering);
        scores[i] = (staying > entering ? staying : entering) + cell[i];
    }
    const vf margin = vf_load(margins);
    if (task == VITERBI) {
        vf_store(cell, margin);
        return;
    }
    const vf loser = vf_exp(vf_min(margin, -margin));
    if (task == BAUM_WELCH) vf_store(cell, vf_select(margin < 0, vf_all(1), loser) / (1 + loser));
    vf_store(excesses, vf_log(1 + loser));
    KW_EVERY_LANE(i) scores[i] += excesses[i];
}

/* Writes the tokens' log-likelihoods and fills the lattice. Only BAUM_WELCH keeps each cell's shares. */
static void KW(sweep_bunch)(Worker *worker, const Bunch *bunch, float *lattice, float *shares) {
    const Job *job = worker->job;
    const Pool *pool = &job->pool;
    const int32_t *chain = bunch->chain;
    const ptrdiff_t states = bunch->states, shares_step = job->task == BAUM_WELCH ? pool->gaussians + 1 : 0;
    double *scores = worker->lane_scores + KW_LANES; /* behind a row from which the first state is entered */
    for (ptrdiff_t i = -KW_LANES; i < states * KW_LANES; i++) scores[i] = i < 0 ? 0 : NEVER;

    for (ptrdiff_t first = 0, running = bunch->count; first < bunch->longest; first += STEPS) {
        const ptrdiff_t end = smaller(first + STEPS, bunch->longest);
        KW(stage_bunch)(worker, bunch, first, end, COLUMNS);
        const ptrdiff_t lowest = larger(first - bunch->span + 1, 0), beyond = smaller(end, states);
        const ptrdiff_t portion = (KW_LANES - 1) / (beyond - lowest) + 1;
        for (ptrdiff_t s = lowest, lane = 0; s < beyond; s++) {
            for (ptrdiff_t stop = smaller(lane + portion, KW_LANES); lane < stop; lane++)
                KW(prefetch_lane)(job, bunch, lane, end);
            const ptrdiff_t from = larger(first, s), skipped = (from - first) * KW_LANES;
            KW(score_state)(worker, chain[s], skipped, (int)(smaller(end, s + bunch->span) - from) * KW_LANES,
                            shares + (first / STEPS * states + s) * shares_step * BLOCK + skipped,
                            KW(cell_at)(lattice, bunch, from, s));
        }
        for (ptrdiff_t t = first; t < end; t++) {
            for (ptrdiff_t s = smaller(t, states - 1); s >= larger(t - bunch->span + 1, 0); s--)
                KW(advance)(job->task, scores + s * KW_LANES, pool->stay[chain[s]],
                            s ? pool->leave[chain[s - 1]] : t ? NEVER : 0, KW(cell_at)(lattice, bunch, t, s));
            for (; running && job->lengths[bunch->tokens[running - 1]] == t + 1; running--) {
                const double score = scores[(states - 1) * KW_LANES + running - 1] + pool->leave[chain[states - 1]];
                job->likelihoods[bunch->tokens[running - 1]] = score > NEVER / 2 ? score : -INFINITY;
            }
        }
    }
}

/* The number of frames in each lane, or 0 where there is no path. */
KW_INLINE vi KW(path_lengths)(const Job *job, const Bunch *bunch) {
    vi lengths = {0};
    for (int lane = 0; lane < bunch->count; lane++)
        if (job->likelihoods[bunch->tokens[lane]] > -INFINITY)
            lengths[lane] = (int32_t)job->lengths[bunch->tokens[lane]];
    return lengths;
}

static void KW(trace_bunch)(const Job *job, const Bunch *bunch, float *lattice) {
    const vi lengths = KW(path_lengths)(job, bunch);
    int32_t *paths[KW_LANES];
    ptrdiff_t places[KW_LANES];
    for (int lane = 0; lane < bunch->count; lane++)
        paths[lane] = job->path + job->first_positions[bunch->tokens[lane]], places[lane] = bunch->states - 1;
    for (ptrdiff_t t = bunch->longest - 1; t >= 0; t--) {
        const float *margins = KW(cell_at)(lattice, bunch, t, 0);
        for (int lane = 0; lane < bunch->count; lane++) {
            if (t >= lengths[lane]) continue;
            paths[lane][t] = bunch->chain[places[lane]];
            places[lane] -= margins[places[lane] * BLOCK + lane] < 0;
        }
    }
}

/* Replaces the lattice's fractions by posteriors, a block at a time, and credits the frames to their states. */
static void KW(flow_bunch_back)(Worker *worker, const Bunch *bunch, float *lattice, const float *shares) {
    const Job *job = worker->job;
    const ptrdiff_t states = bunch->states;
    const vi lengths = KW(path_lengths)(job, bunch);
    float *flowing = (float *)worker->lane_scores + KW_LANES;
    memset(worker->lane_scores, 0, (states + 1) * KW_LANES * sizeof(float));
    for (ptrdiff_t first = (bunch->longest - 1) / STEPS * STEPS; first >= 0; first -= STEPS) {
        const ptrdiff_t end = smaller(first + STEPS, bunch->longest);
        for (ptrdiff_t t = end - 1; t >= first; t--) {
            float *last = flowing + (states - 1) * KW_LANES;
            vf_store(last, vf_select(lengths == (int32_t)t + 1, vf_all(1), vf_load(last)));
            for (ptrdiff_t s = larger(t - bunch->span + 1, 0); s <= smaller(t, states - 1); s++) {
                float *cell = KW(cell_at)(lattice, bunch, t, s), *here = flowing + s * KW_LANES;
                const vf posterior = vf_load(here), entered = posterior * vf_load(cell);
                vf_store(cell, posterior);
                vf_store(here, posterior - entered);
                vf_store(here - KW_LANES, vf_load(here - KW_LANES) + entered);
            }
        }
        KW(stage_bunch)(worker, bunch, first, end, ROWS);
        for (ptrdiff_t s = larger(first - bunch->span + 1, 0); s < smaller(end, states); s++) {
            uint64_t counted = 0;
            for (ptrdiff_t t = larger(first, s); t < smaller(end, s + bunch->span); t++)
                counted |= (uint64_t)vf_above(vf_load(KW(cell_at)(lattice, bunch, t, s)), vf_all(NEGLIGIBLE))
                           << (t - first) * KW_LANES;
            if (!counted) continue;
            const int j = lowest_bit(counted) & -KW_LANES;
            const ptrdiff_t row = first / STEPS * states + s;
            KW(credit)(worker, bunch->chain[s], j, highest_bit(counted) + 1 - j, lattice + row * BLOCK + j,
                       shares + row * (job->pool.gaussians + 1) * BLOCK + j, NULL);
        }
    }
}

static void KW(follow_bunch)(Worker *worker, const Bunch *bunch) {
    const Job *job = worker->job;
    if (!worker->bunch_cells && !(worker->bunch_cells = allocate(MOST_LOCKSTEP_CELLS * KW_LANES, sizeof(float)))) {
        fail(worker->job, NO_MEMORY);
        return;
    }
    float *lattice = worker->bunch_cells;
    float *shares = lattice + round_up(bunch->longest, STEPS) * bunch->states * KW_LANES;
    KW(sweep_bunch)(worker, bunch, lattice, shares);
    if (job->task == VITERBI) KW(trace_bunch)(job, bunch, lattice);
    if (job->task == BAUM_WELCH) KW(flow_bunch_back)(worker, bunch, lattice, shares);
}
