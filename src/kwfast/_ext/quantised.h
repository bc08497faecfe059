/* The product of a row of 8-bit codes with floats, compiled for each instruction set by simd.h. */

#ifndef KW_QUANTISED_H
#define KW_QUANTISED_H
enum { CODE_BLOCK = 64, READ_AHEAD = 4096 };
#endif

/* A lane holds four codes. So within each block, `query` has every fourth value first, then those after them, and so on. */
static float KW(row_product)(const int8_t *codes, const float *scales, const float *query, ptrdiff_t blocks) {
    typedef uint32_t bits __attribute__((vector_size(4 * KW_LANES)));
    vf total = {0};
    for (ptrdiff_t b = 0; b < blocks; b++, codes += CODE_BLOCK, query += CODE_BLOCK) {
        __builtin_prefetch(codes + READ_AHEAD);
        vf sum = {0};
        KW_UNROLL for (int i = 0; i < CODE_BLOCK / 4; i += KW_LANES) {
            bits four;
            memcpy(&four, codes + 4 * i, sizeof four);
            KW_UNROLL for (int k = 0; k < 4; k++)
                sum += __builtin_convertvector((vi)(four << (24 - 8 * k)) >> 24, vf) * vf_load(query + k * CODE_BLOCK / 4 + i);
        }
        total += sum * scales[b];
    }
#define KW_ACROSS(k, i) ((i) ^ (k))
#if KW_LANES > 8
    total += VF_SHUFFLE(total, total, KW_ACROSS, 8);
#endif
#if KW_LANES > 4
    total += VF_SHUFFLE(total, total, KW_ACROSS, 4);
#endif
    total += VF_SHUFFLE(total, total, KW_ACROSS, 2);
    return total[0] + total[1];
}
