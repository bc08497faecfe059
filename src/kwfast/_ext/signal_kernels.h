/* The front end's inner loops, compiled for each instruction set by simd.h. The callers check every size. */

#define PITCH_LAGS 80

/* Power spectra of up to KW_LANES frames at once, one in each lane, so that the FFT needs no shuffles.
 * A real frame is packed into a complex one of half the length: z holds its real and imaginary parts in turn.
 */
KW_INLINE void KW(power_block)(const float *samples, const int64_t *starts, int count, const float *window, int width,
                               float emphasis, int half, const float *cosines, const float *sines,
                               const int32_t *reversed, vf *z, float *power) {
    vf *bins = z + 2 * half, rows[KW_LANES];
    for (int j = 0; j < width; j += KW_LANES) {
        int at = j + KW_LANES <= width ? j : width - KW_LANES;
        KW_UNROLL for (int i = 0; i < KW_LANES; i++) rows[i] = vf_load(samples + starts[i < count ? i : 0] + at);
        vf_transpose(rows);
        KW_UNROLL for (int i = 0; i < KW_LANES; i++) z[at + i] = rows[i];
    }
    for (int j = width - 1; j > 0; j--) z[j] = (z[j] - emphasis * z[j - 1]) * window[j];
    z[0] *= (1 - emphasis) * window[0];
    for (int j = width; j < 2 * half; j++) z[j] = vf_all(0);

    int span = half / 2;
    for (; span >= 2; span /= 4) /* two radix-2 stages in each pass over z */
        for (int k = 0, turn = half / span; k < span / 2; k++) {
            float c = cosines[k * turn], s = sines[k * turn], c2 = cosines[2 * k * turn], s2 = sines[2 * k * turn];
            float c3 = c * c2 - s * s2, s3 = s * c2 + c * s2;
            for (vf *p = z + 2 * k; p < z + 2 * half; p += 4 * span) {
                vf *q = p + span, *r = q + span, *t = r + span;
                vf sum_re = p[0] + r[0], sum_im = p[1] + r[1], other_re = q[0] + t[0], other_im = q[1] + t[1];
                vf gap_re = p[0] - r[0], gap_im = p[1] - r[1], cross_re = q[1] - t[1], cross_im = t[0] - q[0];
                p[0] = sum_re + other_re, p[1] = sum_im + other_im;
                vf re = sum_re - other_re, im = sum_im - other_im;
                q[0] = re * c2 + im * s2, q[1] = im * c2 - re * s2;
                re = gap_re + cross_re, im = gap_im + cross_im;
                r[0] = re * c + im * s, r[1] = im * c - re * s;
                re = gap_re - cross_re, im = gap_im - cross_im;
                t[0] = re * c3 + im * s3, t[1] = im * c3 - re * s3;
            }
        }
    for (vf *p = z; span && p < z + 2 * half; p += 4) {
        vf re = p[0] - p[2], im = p[1] - p[3];
        p[0] += p[2], p[1] += p[3], p[2] = re, p[3] = im;
    }

    for (int k = 0; k <= half / 2; k++) {
        vf *a = z + 2 * reversed[k], *b = z + 2 * reversed[k ? half - k : 0];
        vf even_re = a[0] + b[0], even_im = a[1] - b[1], odd_re = a[1] + b[1], odd_im = b[0] - a[0];
        vf re = odd_re * cosines[k] + odd_im * sines[k], im = odd_im * cosines[k] - odd_re * sines[k];
        bins[k] = 0.25f * ((even_re + re) * (even_re + re) + (even_im + im) * (even_im + im));
        bins[half - k] = 0.25f * ((even_re - re) * (even_re - re) + (even_im - im) * (even_im - im));
    }
    for (int k = 0; k < half; k += KW_LANES) {
        KW_UNROLL for (int i = 0; i < KW_LANES; i++) rows[i] = bins[k + i];
        vf_transpose(rows);
        KW_UNROLL for (int i = 0; i < KW_LANES; i++) if (i < count) vf_store(power + i * (half + 1) + k, rows[i]);
    }
    for (int i = 0; i < count; i++) power[i * (half + 1) + half] = bins[half][i];
}

/* `scratch` is aligned and holds 3 * half + 1 vectors. */
static inline void KW(power_spectra)(const float *samples, const int64_t *starts, ptrdiff_t frames, const float *window,
                                     int width, float emphasis, int half, const float *twiddles, const int32_t *reversed,
                                     float *scratch, float *power) {
    unsigned mode = kw_flush_denormals();
    for (ptrdiff_t t = 0; t < frames; t += KW_LANES)
        KW(power_block)(samples, starts + t, frames - t < KW_LANES ? frames - t : KW_LANES, window, width, emphasis,
                        half, twiddles, twiddles + half, reversed, (vf *)scratch, power + t * (half + 1));
    kw_restore_denormals(mode);
}

/* Twice the mid-rank of each value of a frame among `length` rows, which are padded to whole vectors. */
static inline void KW(window_ranks)(const float *frame, const float *rows, int length, ptrdiff_t padded, int32_t *ranks) {
    for (ptrdiff_t d = 0; d < padded; d += KW_LANES) {
        vf value = vf_load(frame + d);
        vi below = {0}, above = {0};
        _Pragma("GCC unroll 4") for (int j = 0; j < length; j++) {
            vf other = vf_load(rows + j * padded + d);
            below += other < value;
            above += other > value;
        }
        vi rank = length - below + above;
        memcpy(ranks + d, &rank, sizeof rank);
    }
}

/* The Wiener filter of frontend/wiener.py. `scratch` holds 6 * (bins + 20) floats. */
static inline void KW(wiener)(const float *power, const float *noise, const float *overestimates, ptrdiff_t frames,
                              ptrdiff_t bins, float *scratch, float *restrict clean) {
    unsigned mode = kw_flush_denormals();
    ptrdiff_t wide = bins + 20;
    float *restrict smooth = scratch + 3 * wide, *restrict gain = smooth + wide, *restrict threes = gain + wide;
    for (ptrdiff_t t = -2; t < frames; t++) {
        if (t + 2 < frames) {
            const float *ahead = power + (t + 2) * bins;
            float *restrict raw = scratch + (t + 2) % 3 * wide, over = overestimates[t + 2], rate = t == -2 ? 1 : 0.1f;
            for (ptrdiff_t k = 0; k < bins; k++) {
                float kept = 1 - over * noise[k] / (ahead[k] + 1e-37f);
                kept = kept > 0.01f ? kept : 0.01f;
                raw[k] = kept * kept;
            }
            for (ptrdiff_t k = 0; k < bins; k++) smooth[k] += rate * (raw[k] - smooth[k]);
        }
        if (t < 0) continue;
        const float *raw = scratch + t % 3 * wide;
        for (ptrdiff_t k = 0; k < bins; k++) gain[10 + k] = smooth[k] * (raw[k] + 1 - smooth[k]);
        for (int k = 0; k < 10; k++) gain[k] = gain[10], gain[10 + bins + k] = gain[9 + bins];
        for (ptrdiff_t k = 0; k < wide - 2; k++) threes[k] = gain[k] + gain[k + 1] + gain[k + 2];
        for (ptrdiff_t k = 0; k < bins; k++) {
            float sum = 0, floor = 0.001f * noise[k];
            KW_UNROLL for (int j = 0; j < 21; j += 3) sum += threes[k + j];
            float filtered = sum * (1.f / 21) * power[t * bins + k];
            clean[t * bins + k] = filtered > floor ? filtered : floor;
        }
    }
    kw_restore_denormals(mode);
}

/* out[i] += sum over k of taps[k] * signal[i + k], for a `count` that is a multiple of 128. */
static inline void KW(add_filtered)(const float *signal, const float *taps, int n_taps, int count, float *out) {
    for (int i = 0; i < count; i += 8 * KW_LANES) {
        vf sums[8];
        KW_UNROLL for (int v = 0; v < 8; v++) sums[v] = vf_load(out + i + v * KW_LANES);
        for (int k = 0; k < n_taps; k++)
            KW_UNROLL for (int v = 0; v < 8; v++) sums[v] += taps[k] * vf_load(signal + i + k + v * KW_LANES);
        KW_UNROLL for (int v = 0; v < 8; v++) vf_store(out + i + v * KW_LANES, sums[v]);
    }
}

/* out[lag] = sum over j < length of (signal[j + lag] - signal[j])^2, for each of PITCH_LAGS lags. */
static inline void KW(squared_differences)(const float *signal, int length, float *out) {
    for (int lag = 0; lag < PITCH_LAGS; lag += 5 * KW_LANES) {
        vf sums[5] = {0};
        for (int j = 0; j < length; j++)
            KW_UNROLL for (int v = 0; v < 5; v++) {
                vf difference = vf_load(signal + j + lag + v * KW_LANES) - signal[j];
                sums[v] += difference * difference;
            }
        KW_UNROLL for (int v = 0; v < 5; v++) vf_store(out + lag + v * KW_LANES, sums[v]);
    }
}
