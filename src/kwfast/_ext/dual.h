/* sums += times_a * a + times_b * b. Two rows at a time halve the traffic on the sums. */

static void KW(add_float_rows)(double *restrict sums, const float *a, double times_a, const float *b, double times_b,
                               ptrdiff_t size) {
    for (ptrdiff_t i = 0; i < size; i++) sums[i] += times_a * a[i] + times_b * b[i];
}

static void KW(add_double_rows)(double *restrict sums, const double *a, double times_a, const double *b,
                                double times_b, ptrdiff_t size) {
    for (ptrdiff_t i = 0; i < size; i++) sums[i] += times_a * a[i] + times_b * b[i];
}
