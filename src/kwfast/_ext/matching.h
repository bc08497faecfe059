/* The codes of frontend/fingerprint.py, compiled for each instruction set by simd.h. */

#ifndef KW_MATCHING_H
#define KW_MATCHING_H
#include <float.h>

enum {
    PATTERN_BITS = 30,
    KEY_BITS = 20, /* the low bits, which must agree exactly at an anchor */
    GAP = 3,          /* bands between the two that a bit compares */
    CODE_BANDS = PATTERN_BITS + GAP,
    LAG = 7, /* frames over which growth is measured */
    TILE = 256,
};
#endif

/* How much one band's log energy grows at TILE frames from `start`. Beyond the recording its ends repeat. */
KW_INLINE void KW(band_growth)(const float *band, ptrdiff_t frames, ptrdiff_t start, float *growth) {
    float edge[TILE + 2 * KW_MOST_LANES], levels[TILE + KW_MOST_LANES];
    const float *energies = edge;
    if (start >= LAG && start + TILE + 2 * KW_MOST_LANES <= frames) energies = band + start - LAG;
    else
        for (ptrdiff_t i = 0, t = start - LAG; i < TILE + 2 * KW_MOST_LANES; i++, t++)
            edge[i] = band[t < 0 ? 0 : t < frames ? t : frames - 1];
    for (int i = 0; i < TILE + LAG; i += KW_LANES) {
        vf sum = vf_all(FLT_MIN); /* over 80 ms, so that a copy's frames need not line up with ours */
        KW_UNROLL for (int k = 0; k <= LAG; k++) sum += vf_load(energies + i + k);
        vf_store(levels + i, vf_log(sum));
    }
    for (int i = 0; i < TILE; i += KW_LANES) vf_store(growth + i, vf_load(levels + i + LAG) - vf_load(levels + i));
}

/* Each frame's pattern, and how likely its key is to change in a copy. The outputs have a vector to spare. */
static void KW(fill_patterns)(const float *bands, ptrdiff_t frames, uint32_t *patterns, float *frailties) {
    float growth[CODE_BANDS][TILE];
    for (ptrdiff_t start = 0; start < frames; start += TILE) {
        for (int b = 0; b < CODE_BANDS; b++) KW(band_growth)(bands + b * frames, frames, start, growth[b]);
        for (int i = 0; i < TILE && start + i < frames; i += KW_LANES) {
            vi pattern = {0};
            vf frailty = {0};
            for (int bit = 0; bit < PATTERN_BITS; bit++) {
                vf contrast = vf_load(growth[bit] + i) - vf_load(growth[bit + GAP] + i);
                pattern |= (contrast > 0) & (1 << bit);
                if (bit < KEY_BITS) frailty += 1 / (vf_max(contrast, -contrast) + 0.1f);
            }
            memcpy(patterns + start + i, &pattern, sizeof pattern);
            vf_store(frailties + start + i, frailty);
        }
    }
}
