/* The open loop's exponentials and logarithms. simd.h compiles this once for each instruction set. */

/* For each gap between two alternatives' log probabilities, the first one's share of their sum, and how far the log
 * of the sum exceeds the greater. The lesser is exactly 0 where it is negligible, or both are impossible (NaN).
 * The arrays are padded to KW_MOST_LANES.
 */
static void KW(weigh)(const float *gaps, ptrdiff_t n, float *shares, float *excesses) {
    for (ptrdiff_t i = 0; i < n; i += KW_LANES) {
        vf gap = vf_load(gaps + i), behind = vf_min(gap, -gap);
        vf lesser = vf_select(behind > -80, vf_exp(behind), vf_all(0));
        vf_store(shares + i, vf_select(gap < 0, lesser, vf_all(1)) / (1 + lesser));
        vf_store(excesses + i, vf_log(1 + lesser));
    }
}
