/* From energies to feature frames, compiled for each instruction set by simd.h. cepstral.pyx checks sizes. */

#ifndef KW_CEPSTRAL_H
#define KW_CEPSTRAL_H

/* Frames are made a tile at a time, with one row for each feature, so that any number of features fills the vectors. */
#define TILE 256
#define TILE_ROW (TILE + KW_MOST_LANES) /* a delta may read this far into the gap between rows */

typedef struct {
    const uint8_t *depths; /* (filters, frames) */
    const float *matrix;   /* (cepstra, filters + 1): each row ends in a constant term */
    const float *extras;   /* (n_extras, frames) */
    const int *spans;
    ptrdiff_t frames;
    int filters, cepstra, n_extras, orders;
} FrameJob;
#endif

/* The greatest of some values, and at least `least`. */
static float KW(greatest)(const float *values, ptrdiff_t size, float least) {
    vf most = vf_all(least);
    ptrdiff_t i = 0;
    for (; i + KW_LANES <= size; i += KW_LANES) most = vf_max(vf_load(values + i), most);
    for (; i < size; i++) least = values[i] > least ? values[i] : least;
    for (int lane = 0; lane < KW_LANES; lane++) least = most[lane] > least ? most[lane] : least;
    return least;
}

/* How many steps each energy's logarithm lies below `peak`. Energies are first raised to `floor`. */
static void KW(fill_depths)(const float *energies, ptrdiff_t size, float floor, float peak, float step,
                            uint8_t *restrict depths) {
    float block[TILE] = {0};
    for (ptrdiff_t first = 0; first < size; first += TILE) {
        int count = size - first < TILE ? size - first : TILE;
        memcpy(block, energies + first, count * sizeof(float));
        for (int i = 0; i < TILE; i += KW_LANES) {
            vf logs = vf_log(vf_max(vf_load(block + i), vf_all(floor)));
            vf_store(block + i, vf_max((peak - logs) * (1 / step) + 0.5f, vf_all(0)));
        }
        for (int i = 0; i < count; i++) depths[first + i] = (int32_t)block[i];
    }
}

KW_INLINE void KW(project_tile)(const FrameJob *job, const float *inputs, float *rows) {
    enum { WIDE = KW_LANES == 16 ? 4 : 2 }; /* as many sums as the registers hold */
    int filters = job->filters;
    for (int i = 0; i < TILE; i += WIDE * KW_LANES)
        for (int first = 0; first < job->cepstra; first += 4) {
            int order[4];
            const float *weights[4];
            vf sums[4][WIDE];
            KW_UNROLL for (int c = 0; c < 4; c++) {
                order[c] = first + c < job->cepstra ? first + c : first;
                weights[c] = job->matrix + order[c] * (filters + 1);
                KW_UNROLL for (int v = 0; v < WIDE; v++) sums[c][v] = vf_all(weights[c][filters]);
            }
            for (int f = 0; f < filters; f++)
                KW_UNROLL for (int v = 0; v < WIDE; v++) {
                    vf input = vf_load(inputs + f * TILE_ROW + i + v * KW_LANES);
                    KW_UNROLL for (int c = 0; c < 4; c++) sums[c][v] += weights[c][f] * input;
                }
            KW_UNROLL for (int c = 0; c < 4; c++)
                KW_UNROLL for (int v = 0; v < WIDE; v++)
                    vf_store(rows + order[c] * TILE_ROW + i + v * KW_LANES, sums[c][v]);
        }
}

/* Appends the deltas of `count` rows. The recording is columns `low` to `high`; beyond them its ends repeat. */
KW_INLINE void KW(append_deltas)(const FrameJob *job, float *rows, int count, int low, int high) {
    for (int order = 0; order < job->orders; order++) {
        int span = job->spans[order];
        float unit = 3.f / (span * (span + 1) * (2 * span + 1));
        for (int r = 0; r < count; r++, rows += TILE_ROW) {
            for (int i = 0; i < low; i++) rows[i] = rows[low];
            for (int i = high; i < TILE; i++) rows[i] = rows[high - 1];
            for (int i = 0; i < TILE; i += 4 * KW_LANES) {
                vf slopes[4] = {0};
                for (int step = 1; step <= span; step++)
                    KW_UNROLL for (int v = 0; v < 4; v++) {
                        const float *at = rows + i + v * KW_LANES;
                        slopes[v] += (float)step * (vf_load(at + step) - vf_load(at - step));
                    }
                KW_UNROLL for (int v = 0; v < 4; v++)
                    vf_store(rows + count * TILE_ROW + i + v * KW_LANES, slopes[v] * unit);
            }
        }
    }
}

/* Turns rows into frames. A frame's last vector spills into later frames, so it is written before them. */
KW_INLINE void KW(store_frames)(const float *rows, int count, ptrdiff_t width, float *out) {
    vf block[KW_LANES];
    for (int t = 0; t < count; t += KW_LANES)
        for (int d = (width - 1) / KW_LANES * KW_LANES; d >= 0; d -= KW_LANES) {
            KW_UNROLL for (int i = 0; i < KW_LANES; i++) block[i] = vf_load(rows + (d + i) * TILE_ROW + t);
            vf_transpose(block);
            KW_UNROLL for (int i = 0; i < KW_LANES; i++)
                if (t + i < count) vf_store(out + (t + i) * width + d, block[i]);
        }
}

/* `scratch` has filters + width + KW_MOST_LANES rows, and `out` has a vector to spare. */
static void KW(fill_frames)(const FrameJob *job, float *scratch, float *out) {
    int overlap = 0, width = (job->cepstra + job->n_extras) * (job->orders + 1);
    for (int order = 0; order < job->orders; order++) overlap += job->spans[order];
    int advance = (TILE - 2 * overlap) / KW_LANES * KW_LANES;
    float *cepstra = scratch + job->filters * TILE_ROW, *extras = cepstra + job->cepstra * (job->orders + 1) * TILE_ROW;
    for (ptrdiff_t start = 0; start < job->frames; start += advance) {
        ptrdiff_t first = start - overlap, left = job->frames - start;
        int low = first < 0 ? -first : 0, high = left + overlap < TILE ? left + overlap : TILE;
        for (int f = 0; f < job->filters; f++) {
            const uint8_t *restrict from = job->depths + f * job->frames + first + low;
            float *restrict to = scratch + f * TILE_ROW + low;
            for (int i = 0; i < high - low; i++) to[i] = from[i];
        }
        for (int e = 0; e < job->n_extras; e++)
            for (int i = low; i < high; i++) extras[e * TILE_ROW + i] = job->extras[e * job->frames + first + i];
        KW(project_tile)(job, scratch, cepstra);
        KW(append_deltas)(job, cepstra, job->cepstra, low, high);
        KW(append_deltas)(job, extras, job->n_extras, low, high);
        KW(store_frames)(cepstra + overlap, left < advance ? left : advance, width, out + start * width);
    }
}

/* Adds up the chosen frames' differences from `pivot`, and their squares. Every array has a vector to spare. */
static void KW(add_moments)(const float *frames, ptrdiff_t count, ptrdiff_t width, const uint8_t *chosen,
                            const float *pivot, double *restrict sums, double *restrict squares) {
    for (ptrdiff_t first = 0; first < count; first += 64) {
        const float *taken[65];
        int n = 0;
        for (ptrdiff_t t = first; t < count && t < first + 64; t++) taken[n] = frames + t * width, n += chosen[t] != 0;
        for (ptrdiff_t d = 0; d < width; d += KW_LANES) {
            vf centre = vf_load(pivot + d), sum = {0}, square = {0};
            for (int i = 0; i < n; i++) {
                vf difference = vf_load(taken[i] + d) - centre;
                sum += difference, square += difference * difference;
            }
            for (int lane = 0; lane < KW_LANES; lane++) sums[d + lane] += sum[lane], squares[d + lane] += square[lane];
        }
    }
}

/* values[i] = (values[i] - shifts[i % period]) * scales[i % period] */
static void KW(shift_and_scale)(float *restrict values, ptrdiff_t size, const float *shifts, const float *scales,
                                ptrdiff_t period) {
    for (; size > 0; size -= period, values += period)
        for (ptrdiff_t i = 0, count = size < period ? size : period; i < count; i++)
            values[i] = (values[i] - shifts[i]) * scales[i];
}
