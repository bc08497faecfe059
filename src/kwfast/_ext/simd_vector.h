/* Vectors of KW_LANES floats (vf) or 32-bit integers (vi). simd.h includes this once for each instruction set.
 *
 * C's operators work on them lane by lane, also with a scalar on one side. A comparison gives a vi of 0 or -1,
 * and a cast between the two types keeps the bits.
 */
#ifndef vf
#define vf KW(vf)
#define vi KW(vi)
#define vf_load KW(vf_load)
#define vf_store KW(vf_store)
#define vf_all KW(vf_all)
#define vf_select KW(vf_select)
#define vf_max KW(vf_max)
#define vf_min KW(vf_min)
#define vf_above KW(vf_above)
#define vf_sum KW(vf_sum)
#define vf_exp KW(vf_exp)
#define vf_log KW(vf_log)
#define vf_transpose KW(vf_transpose)

#define KW_EACH_4(f, k, i) f(k, i), f(k, i + 1), f(k, i + 2), f(k, i + 3)
#define KW_EACH_8(f, k, i) KW_EACH_4(f, k, i), KW_EACH_4(f, k, i + 4)
#define KW_EACH_16(f, k, i) KW_EACH_8(f, k, i), KW_EACH_8(f, k, i + 8)
#define KW_LANE(k, i) (i)
#define VI_LANES ((vi){KW_EACH_LANE(KW_LANE, 0, 0)}) /* 0, 1, 2, ... */

/* Lane i of the result is lane f(k, i) of a followed by b. */
#ifdef __clang__
#define VF_SHUFFLE(a, b, f, k) __builtin_shufflevector(a, b, KW_EACH_LANE(f, k, 0))
#else
#define VF_SHUFFLE(a, b, f, k) __builtin_shuffle(a, b, (vi){KW_EACH_LANE(f, k, 0)})
#endif
#define KW_LOW_HALVES(k, i) ((i) & (k) ? KW_LANES + (i) - (k) : (i))
#define KW_HIGH_HALVES(k, i) ((i) & (k) ? KW_LANES + (i) : (i) + (k))
#define KW_SWAP_CORNERS(rows, k)                                   \
    KW_UNROLL for (int i = 0; i < KW_LANES; i++) if (!(i & (k))) { \
        vf a = rows[i], b = rows[i | (k)];                         \
        rows[i] = VF_SHUFFLE(a, b, KW_LOW_HALVES, k);              \
        rows[i | (k)] = VF_SHUFFLE(a, b, KW_HIGH_HALVES, k);       \
    }
#endif

#undef KW_EACH_LANE
#undef KW_X86
#if KW_LANES == 16
#define KW_EACH_LANE KW_EACH_16
#define KW_X86(operation) _mm512_##operation##_ps
#elif KW_LANES == 8
#define KW_EACH_LANE KW_EACH_8
#define KW_X86(operation) _mm256_##operation##_ps
#else
#define KW_EACH_LANE KW_EACH_4
#define KW_X86(operation) _mm_##operation##_ps
#endif

typedef float vf __attribute__((vector_size(4 * KW_LANES)));
typedef int32_t vi __attribute__((vector_size(4 * KW_LANES)));
typedef float KW(unaligned) __attribute__((vector_size(4 * KW_LANES), aligned(4), may_alias));

KW_INLINE vf vf_load(const float *from) { return *(const KW(unaligned) *)from; }
KW_INLINE void vf_store(float *to, vf x) { *(KW(unaligned) *)to = x; }
KW_INLINE vf vf_all(float x) { return x - (vf){0}; }
KW_INLINE vf vf_select(vi condition, vf yes, vf no) { return (vf)((condition & (vi)yes) | (~condition & (vi)no)); }

/* vf_max and vf_min give b where a is NaN. vf_above has bit i set where a[i] > b[i]. */
#ifdef __x86_64__
KW_INLINE vf vf_max(vf a, vf b) { return KW_X86(max)(a, b); }
KW_INLINE vf vf_min(vf a, vf b) { return KW_X86(min)(a, b); }
#if KW_LANES == 16
KW_INLINE unsigned vf_above(vf a, vf b) { return _mm512_cmp_ps_mask(a, b, _CMP_GT_OQ); }
#else
KW_INLINE unsigned vf_above(vf a, vf b) { return KW_X86(movemask)((vf)(a > b)); }
#endif
#else
KW_INLINE vf vf_max(vf a, vf b) { return vf_select(a > b, a, b); }
KW_INLINE vf vf_min(vf a, vf b) { return vf_select(a < b, a, b); }
KW_INLINE unsigned vf_above(vf a, vf b) {
    vi bits = (a > b) & (vi){1, 2, 4, 8};
    return bits[0] | bits[1] | bits[2] | bits[3];
}
#endif

KW_INLINE float vf_sum(vf x) {
    float sum = 0;
    KW_UNROLL for (int i = 0; i < KW_LANES; i++) sum += x[i];
    return sum;
}

/* exp(x) for x up to 88, good to a few units in the last place. Anything below -80, and NaN, counts as -80. */
KW_INLINE vf vf_exp(vf x) {
    const float rounder = 0x1.8p23f; /* adding it leaves the power of two in the low bits */
    x = vf_max(x, vf_all(-80));
    vf rounded = x * 1.44269504f + rounder;
    vf r = x - (rounded - rounder) * 0.693147181f;
    /* Fitted for the least relative error where |r| < log(2) / 2. */
    vf series = 1 + r * (0.9999997f + r * (0.4999915f + r * (0.16667637f + r * (0.04189798f + r * 0.00829031f))));
    typedef uint32_t bits __attribute__((vector_size(4 * KW_LANES)));
    return (vf)((bits)series + ((bits)rounded << 23));
}

/* log(x) for positive, normal x. */
KW_INLINE vf vf_log(vf x) {
    vi exponent = ((vi)x - 0x3f3504f3) >> 23; /* leaves a mantissa between sqrt(1/2) and sqrt(2) */
    vf mantissa = (vf)((vi)x - exponent * (1 << 23));
    vf s = (mantissa - 1) / (mantissa + 1), s2 = s * s;
    vf series = s * (2 + s2 * (2.f / 3 + s2 * (2.f / 5 + s2 * (2.f / 7))));
    return __builtin_convertvector(exponent, vf) * 0.693147181f + series;
}

KW_INLINE void vf_transpose(vf rows[KW_LANES]) {
#if KW_LANES > 8
    KW_SWAP_CORNERS(rows, 8)
#endif
#if KW_LANES > 4
    KW_SWAP_CORNERS(rows, 4)
#endif
    KW_SWAP_CORNERS(rows, 2)
    KW_SWAP_CORNERS(rows, 1)
}
