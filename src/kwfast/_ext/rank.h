/* Searches in trees of 16 sorted values a node, whose layout backend/rank.py describes.
 * The second half of this file is compiled once for float and once for double.
 */
#ifndef REAL

/* How many of a node's values lie below x, or with `ties` not above it. The last is never counted. */
KW_INLINE ptrdiff_t KW(count_float)(const float *node, float x, int ties) {
    unsigned bits = 0;
    KW_UNROLL for (int i = 0; i < 16; i += KW_LANES) {
        vf values = vf_load(node + i);
        bits |= (ties ? vf_above(values, vf_all(x)) : vf_above(vf_all(x), values)) << i;
    }
    return __builtin_ctz((ties ? bits : ~bits) | 0x8000);
}

KW_INLINE ptrdiff_t KW(count_double)(const double *node, double x, int ties) {
    ptrdiff_t count = 0;
    KW_UNROLL for (int half = 8; half; half /= 2) {
        double value = node[count + half - 1];
        count += half & -(ties ? value <= x : value < x);
    }
    return count;
}

#define REAL float
#define TYPED(name) KW(name##_float)
#include "rank.h"
#define REAL double
#define TYPED(name) KW(name##_double)
#include "rank.h"

#else

KW_INLINE void TYPED(prefetch)(const REAL *values, int count) {
    for (int i = 0; i < count; i += 64 / sizeof(REAL)) __builtin_prefetch(values + i);
    __builtin_prefetch(values + count - 1);
}

/* Ranks up to 16 neighbouring dimensions of every vector, so that their trees stay in cache. */
static void TYPED(rank)(const REAL *trees, ptrdiff_t width, const ptrdiff_t *levels, int depth, REAL size, int mid,
                        const REAL *vectors, REAL *out, ptrdiff_t count, ptrdiff_t stride, int columns) {
    const int warm = count > width / 128; /* with many vectors, it pays to read the trees into the cache first */
    if (warm)
        for (ptrdiff_t i = 0; i < columns * width; i += 64 / sizeof(REAL)) (void)*(const volatile REAL *)(trees + i);
    else /* the roots of the next call's trees; a prefetch past the last is harmless */
        for (int c = 16; c < 32; c++) TYPED(prefetch)(trees + c * width, 48);
    for (ptrdiff_t t = 0; t < count; t++, vectors += stride, out += stride) {
        if (t + 16 < count) {
            __builtin_prefetch(vectors + 16 * stride + columns - 1);
            __builtin_prefetch(out + 16 * stride + columns - 1);
        }
        /* All the dimensions take each level in step, so that their loads overlap. */
        ptrdiff_t nodes[16] = {0}, below[16], not_above[16];
        for (int level = 0; level < depth - 1; level++)
            for (int c = 0; c < columns; c++) {
                const REAL *tree = trees + c * width;
                nodes[c] = 16 * (nodes[c] + TYPED(count)(tree + levels[level] + nodes[c], vectors[c], 0));
                if (!warm) TYPED(prefetch)(tree + levels[level + 1] + nodes[c], 16);
            }
        int tied[16], ties = 0; /* the dimensions whose tie may run on into other leaves */
        for (int c = 0; c < columns; c++) {
            const REAL x = vectors[c], *leaf = trees + c * width + levels[depth - 1] + nodes[c];
            below[c] = not_above[c] = nodes[c] + TYPED(count)(leaf, x, 0);
            if (!mid) continue;
            not_above[c] = (nodes[c] + TYPED(count)(leaf, x, 1)) * (leaf[15] != x);
            tied[ties] = c;
            ties += leaf[15] == x;
        }
        for (int level = 0; ties && level < depth; level++)
            for (int i = 0; i < ties; i++) {
                const int c = tied[i];
                const REAL *node = trees + c * width + levels[level] + 16 * not_above[c];
                not_above[c] = 16 * not_above[c] + TYPED(count)(node, vectors[c], 1);
            }
        for (int c = 0; c < columns; c++) out[c] = (below[c] + not_above[c]) / (2 * size);
    }
}

#undef REAL
#undef TYPED
#endif
