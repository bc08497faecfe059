/* The pitch tracker's inner loops, compiled for each instruction set by simd.h. pitch.pyx checks every size. */

#ifndef KW_PITCH_H
#define KW_PITCH_H
#include <math.h>

enum {
    TAPS = 64,     /* in each phase of the band-pass filter */
    HOP = 40,      /* samples from one frame to the next; a frame is three hops */
    SHORTEST = 10, /* periods: 400 Hz */
    LONGEST = 67,  /* 60 Hz */
    LAGS = 72,
    REACH = HOP + LAGS, /* samples that one hop's differences read */
    DIPS = 4            /* candidates kept for each frame */
};

/* The planes of the candidates. An octave is log2 of the period. A depth is 0 if periodic, and about 1 for noise. */
enum { OCTAVE, DEPTH, COST, FIELDS };
#endif

/* out[i] += sum over k of taps[k] * signal[i + k], for a `count` that is a multiple of 128. */
static void KW(add_filtered)(const float *signal, const float *taps, int count, float *out) {
    for (int i = 0; i < count; i += 8 * KW_LANES) {
        vf sums[8];
        KW_UNROLL for (int v = 0; v < 8; v++) sums[v] = vf_load(out + i + v * KW_LANES);
        for (int group = 0; group < TAPS; group += 4 * KW_LANES) /* taps a vector apart share their loads */
            for (int k = group; k < group + KW_LANES; k++)
                KW_UNROLL for (int at = 0; at < 8 + 3; at++) {
                    vf samples = vf_load(signal + i + k + at * KW_LANES);
                    KW_UNROLL for (int m = 0; m < 4; m++)
                        if (at - m >= 0 && at - m < 8) sums[at - m] += taps[k + m * KW_LANES] * samples;
                }
        KW_UNROLL for (int v = 0; v < 8; v++) vf_store(out + i + v * KW_LANES, sums[v]);
    }
}

/* For KW_LANES hops, one in each lane: the sum over the hop of (signal[j + lag] - signal[j])^2, into out[lag][1]. */
KW_INLINE void KW(hop_differences)(const float *signal, vf out[LAGS][2]) {
    vf x[REACH], rows[KW_LANES];
    for (int j = 0; j < REACH; j += KW_LANES) {
        KW_UNROLL for (int i = 0; i < KW_LANES; i++) rows[i] = vf_load(signal + i * HOP + j);
        vf_transpose(rows);
        KW_UNROLL for (int i = 0; i < KW_LANES; i++) x[j + i] = rows[i];
    }
    for (int lag = 0; lag < LAGS; lag += 8) {
        vf sums[8] = {0};
        for (int j = 0; j < HOP; j += 2)
            KW_UNROLL for (int k = 0; k < 16; k++) {
                vf difference = x[j + k / 8 + lag + k % 8] - x[j + k / 8];
                sums[k % 8] += difference * difference;
            }
        KW_UNROLL for (int k = 0; k < 8; k++) out[lag + k][1] = sums[k];
    }
}

/* Puts a candidate in its place among the cheapest, lane by lane. */
KW_INLINE void KW(keep_cheapest)(vf best[DIPS][FIELDS], const vf dip[FIELDS]) {
    KW_UNROLL for (int slot = DIPS - 1; slot >= 0; slot--) {
        vi beats = dip[COST] < best[slot][COST], beats_better = slot ? dip[COST] < best[slot - 1][COST] : (vi){0};
        KW_UNROLL for (int field = 0; field < FIELDS; field++) {
            vf moved = slot ? vf_select(beats_better, best[slot - 1][field], dip[field]) : dip[field];
            best[slot][field] = vf_select(beats, moved, best[slot][field]);
        }
    }
}

/* The cheapest local minima of YIN's normalised difference, each refined by a parabola. */
KW_INLINE void KW(cheapest_dips)(const vf difference[LAGS], float octave_cost, vf best[DIPS][FIELDS]) {
    KW_UNROLL for (int slot = 0; slot < DIPS; slot++)
        best[slot][OCTAVE] = vf_all(0), best[slot][DEPTH] = vf_all(1), best[slot][COST] = vf_all(INFINITY);
    vf total = {0}, dip[FIELDS];
    for (int lag = 1; lag < SHORTEST; lag++) total += difference[lag];
    for (int lag = SHORTEST; lag <= LONGEST; lag++) {
        vf here = difference[lag], fall = difference[lag - 1] - here, rise = difference[lag + 1] - here;
        total += here;
        vi is_dip = (fall > 0) & (rise >= 0) & (here * (float)lag < 0.8f * total);
        vf shift = (fall - rise) / (2 * (fall + rise));
        dip[OCTAVE] = vf_log(vf_select(is_dip, shift, vf_all(0)) + (float)lag) * 1.44269504f;
        dip[DEPTH] = vf_max(here - (fall - rise) * shift * 0.25f, vf_all(0)) * (float)lag / total;
        dip[COST] = vf_select(is_dip, dip[DEPTH] + octave_cost * (dip[OCTAVE] - 3.32f), vf_all(INFINITY));
        KW(keep_cheapest)(best, dip);
    }
}

/* Fills (DIPS, FIELDS, frames) for whole vectors of frames. It reads another KW_LANES hops, and then REACH. */
static void KW(find_dips)(const float *signal, ptrdiff_t frames, float octave_cost, float *dips) {
    unsigned mode = kw_flush_denormals();
    vf hops[LAGS][2], difference[LAGS], best[DIPS][FIELDS];
    KW(hop_differences)(signal, hops);
    for (ptrdiff_t t = 0; t < frames; t += KW_LANES) {
        for (int lag = 0; lag < LAGS; lag++) hops[lag][0] = hops[lag][1];
        KW(hop_differences)(signal + (t + KW_LANES) * HOP, hops);
        for (int lag = 0; lag < LAGS; lag++) {
            const float *sums = (const float *)hops[lag];
            difference[lag] = vf_load(sums) + vf_load(sums + 1) + vf_load(sums + 2);
        }
        KW(cheapest_dips)(difference, octave_cost, best);
        KW_UNROLL for (int i = 0; i < DIPS * FIELDS; i++) vf_store(dips + i * frames + t, best[i / FIELDS][i % FIELDS]);
    }
    kw_restore_denormals(mode);
}
