/* The front end's inner loops. */
#include <stddef.h>
#include <stdint.h>
#include <string.h>
#include <math.h>

#define LANES 16
#define KERNEL __attribute__((target_clones("arch=x86-64-v4", "arch=x86-64-v3", "default"))) static
#define INLINE static inline __attribute__((always_inline))
typedef float vec __attribute__((vector_size(4 * LANES), aligned(4), may_alias));
typedef int32_t ivec __attribute__((vector_size(4 * LANES), aligned(4), may_alias));
#define AT(p) (*(vec *)(p))

INLINE void transpose(vec *rows) {
    const ivec low = {0,16,1,17,2,18,3,19,4,20,5,21,6,22,7,23};
    for (int pass = 1; pass < LANES; pass *= 2) {
        vec out[LANES];
        for (int i = 0; i < LANES / 2; i++) {
            out[2 * i] = __builtin_shuffle(rows[i], rows[i + LANES / 2], low);
            out[2 * i + 1] = __builtin_shuffle(rows[i], rows[i + LANES / 2], low + LANES / 2);
        }
        for (int i = 0; i < LANES; i++) rows[i] = out[i];
    }
}

KERNEL void power_block(const float *samples, const int64_t *starts, int count, const float *window, int width,
                        float emphasis, int half, const float *cosines, const float *sines, const int32_t *reversed,
                        float *scratch, float *power) {
    vec *z = (vec *)scratch, *bins = z + 2 * half + LANES;
    for (int j = 0; j < width; j += LANES) {
        int at = j + LANES <= width ? j : width - LANES;
        vec rows[LANES];
        for (int i = 0; i < LANES; i++) rows[i] = AT(samples + starts[i < count ? i : 0] + at);
        transpose(rows);
        for (int i = 0; i < LANES; i++) z[at + i] = rows[i];
    }
    for (int j = width - 1; j > 0; j--) z[j] = (z[j] - emphasis * z[j - 1]) * window[j];
    z[0] *= (1 - emphasis) * window[0];
    for (int j = width; j < 2 * half; j++) z[j] = (vec){0};
    for (int span = half / 2; span >= 1; span /= 2)
        for (int k = 0; k < span; k++) {
            float c = cosines[k * (half / span)], s = sines[k * (half / span)];
            for (vec *a = z + 2 * k; a < z + 2 * half; a += 4 * span) {
                vec *b = a + 2 * span, re = a[0] - b[0], im = a[1] - b[1];
                a[0] += b[0], a[1] += b[1];
                b[0] = re * c + im * s, b[1] = im * c - re * s;
            }
        }
    for (int k = 0; k <= half / 2; k++) {
        vec *a = z + 2 * reversed[k], *b = z + 2 * reversed[k ? half - k : 0];
        vec even_re = a[0] + b[0], even_im = a[1] - b[1], odd_re = a[1] + b[1], odd_im = b[0] - a[0];
        vec re = odd_re * cosines[k] + odd_im * sines[k], im = odd_im * cosines[k] - odd_re * sines[k];
        bins[k] = 0.25f * ((even_re + re) * (even_re + re) + (even_im + im) * (even_im + im));
        bins[half - k] = 0.25f * ((even_re - re) * (even_re - re) + (even_im - im) * (even_im - im));
    }
    for (int k = 0; k < half; k += LANES) {
        vec rows[LANES];
        for (int i = 0; i < LANES; i++) rows[i] = bins[k + i];
        transpose(rows);
        for (int i = 0; i < count; i++) AT(power + i * (half + 1) + k) = rows[i];
    }
    for (int i = 0; i < count; i++) power[i * (half + 1) + half] = bins[half][i];
}

KERNEL void window_ranks(const float *frame, const float *window, int length, int padded, int32_t *ranks) {
    for (int d = 0; d < padded; d += LANES) {
        vec value = AT(frame + d);
        ivec below = {0}, not_above = {0};
        for (int j = 0; j < length; j++) {
            vec other = AT(window + (size_t)j * padded + d);
            below -= other < value;
            not_above -= other <= value;
        }
        *(ivec *)(ranks + d) = below + not_above;
    }
}

KERNEL void add_filtered(const float *signal, const float *taps, int n_taps, int count, float *out) {
    for (int i = 0; i < count; i += 4 * LANES) {
        vec sums[4];
        for (int v = 0; v < 4; v++) sums[v] = AT(out + i + v * LANES);
        for (int k = 0; k < n_taps; k++)
            for (int v = 0; v < 4; v++) sums[v] += taps[k] * AT(signal + i + k + v * LANES);
        for (int v = 0; v < 4; v++) AT(out + i + v * LANES) = sums[v];
    }
}

KERNEL void squared_differences(const float *signal, int length, float *out) {
    vec sums[80 / LANES] = {0};
    for (int j = 0; j < length; j++)
        for (int v = 0; v < 80 / LANES; v++) {
            vec difference = AT(signal + j + v * LANES) - signal[j];
            sums[v] += difference * difference;
        }
    for (int v = 0; v < 80 / LANES; v++) AT(out + v * LANES) = sums[v];
}
