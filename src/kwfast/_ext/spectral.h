/* The inner loops over spectra, compiled for each instruction set by simd.h. spectral.pyx checks every size. */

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
static void KW(power_spectra)(const float *samples, const int64_t *starts, ptrdiff_t frames, const float *window,
                              int width, float emphasis, int half, const float *twiddles, const int32_t *reversed,
                              float *scratch, float *power) {
    unsigned mode = kw_flush_denormals();
    for (ptrdiff_t t = 0; t < frames; t += KW_LANES)
        KW(power_block)(samples, starts + t, frames - t < KW_LANES ? frames - t : KW_LANES, window, width, emphasis,
                        half, twiddles, twiddles + half, reversed, (vf *)scratch, power + t * (half + 1));
    kw_restore_denormals(mode);
}

/* (bands, frames) weighted sums of (frames, bins) power. Band b takes bins limits[2 b] to limits[2 b + 1].
 * `scratch` is aligned and holds `bins` vectors, and there are at least KW_LANES bins.
 */
static void KW(band_energies)(const float *power, ptrdiff_t frames, int bins, const float *weights,
                              const int32_t *limits, int bands, float *scratch, float *energies) {
    unsigned mode = kw_flush_denormals();
    vf *columns = (vf *)scratch, rows[KW_LANES];
    int used = 0;
    for (int b = 0; b < bands; b++) used = limits[2 * b + 1] > used ? limits[2 * b + 1] : used;
    for (ptrdiff_t t = 0; t < frames; t += KW_LANES) {
        int count = frames - t < KW_LANES ? frames - t : KW_LANES;
        for (int k = 0; k < used; k += KW_LANES) {
            int at = k + KW_LANES <= bins ? k : bins - KW_LANES;
            KW_UNROLL for (int i = 0; i < KW_LANES; i++)
                rows[i] = vf_load(power + (t + (i < count ? i : 0)) * bins + at);
            vf_transpose(rows);
            KW_UNROLL for (int i = 0; i < KW_LANES; i++) columns[at + i] = rows[i];
        }
        for (int b = 0; b < bands; b++) {
            vf sum = {0};
            for (int k = limits[2 * b]; k < limits[2 * b + 1]; k++) sum += weights[b * bins + k] * columns[k];
            if (count == KW_LANES) vf_store(energies + b * frames + t, sum);
            else for (int i = 0; i < count; i++) energies[b * frames + t + i] = sum[i];
        }
    }
    kw_restore_denormals(mode);
}

/* The sign of a - b, in fewer instructions than two comparisons take. Values within 2^-60 count as partly tied. */
KW_INLINE vf KW(order)(vf a, vf b) { return vf_min(vf_max(a * 0x1p60f - b * 0x1p60f, vf_all(-1)), vf_all(1)); }

/* Twice the mid-rank of each of `count` values among `length` rows of KW_MOST_LANES. */
static void KW(window_ranks)(const float *frame, const float *rows, int length, int count, int32_t *ranks) {
    for (int d = 0; d < count; d += KW_LANES) {
        vf value = vf_load(frame + d), sums[4] = {vf_all(length)};
        int j = 0;
        for (; j + 4 <= length; j += 4)
            KW_UNROLL for (int k = 0; k < 4; k++)
                sums[k] += KW(order)(value, vf_load(rows + (j + k) * KW_MOST_LANES + d));
        for (; j < length; j++) sums[0] += KW(order)(value, vf_load(rows + j * KW_MOST_LANES + d));
        vi rank = __builtin_convertvector(sums[0] + sums[1] + sums[2] + sums[3] + 0.5f, vi);
        memcpy(ranks + d, &rank, sizeof rank);
    }
}

/* The Wiener filter of frontend/wiener.py. `scratch` holds 6 * (bins + 20) floats. */
static void KW(wiener)(const float *power, const float *noise, const float *overestimates, ptrdiff_t frames,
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
