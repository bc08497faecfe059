/* Products with rows of 8-bit and of 4-bit codes, compiled for each instruction set by simd.h. */

#ifndef KW_QUANTISED_H
#define KW_QUANTISED_H
enum { CODE_BLOCK = 64, READ_AHEAD = 4096, ROWS_AT_ONCE = 4 };
#endif

/* A lane holds four codes, so each block of `query` has its values in the order 0, 4, 8, ..., 1, 5, 9, ... */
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
                sum += __builtin_convertvector((vi)(four << (24 - 8 * k)) >> 24, vf) *
                       vf_load(query + k * CODE_BLOCK / 4 + i);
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

/* For each row, the sum of its nibbles times `query`. Byte i of a block holds its value i and, above that, i + 32. */
static void KW(nibble_products)(const uint8_t *nibbles, ptrdiff_t rows, ptrdiff_t blocks, const int8_t *query,
                                int32_t *sums) {
    const ptrdiff_t half = CODE_BLOCK / 2, width = blocks * half;
    ptrdiff_t row = 0;
#if KW_LANES > 4
    const __m256i low = _mm256_set1_epi8(15), ones = _mm256_set1_epi16(1);
    for (; row + ROWS_AT_ONCE <= rows; row += ROWS_AT_ONCE) {
        __m256i totals[ROWS_AT_ONCE] = {{0}};
        for (ptrdiff_t b = 0; b < blocks; b++) {
            const __m256i *both = (const __m256i *)(query + b * CODE_BLOCK);
            const __m256i first = _mm256_loadu_si256(both), second = _mm256_loadu_si256(both + 1);
            KW_UNROLL for (int line = 0; line < 2; line++)
                __builtin_prefetch(nibbles + row * width + (2 * b + line) * 64 + READ_AHEAD);
            KW_UNROLL for (int r = 0; r < ROWS_AT_ONCE; r++) {
                const __m256i bytes = _mm256_loadu_si256((const __m256i *)(nibbles + (row + r) * width + b * half));
                const __m256i pairs = _mm256_add_epi16(_mm256_maddubs_epi16(bytes & low, first),
                                                       _mm256_maddubs_epi16(_mm256_srli_epi16(bytes, 4) & low, second));
                totals[r] = _mm256_add_epi32(totals[r], _mm256_madd_epi16(pairs, ones));
            }
        }
        const __m256i all =
            _mm256_hadd_epi32(_mm256_hadd_epi32(totals[0], totals[1]), _mm256_hadd_epi32(totals[2], totals[3]));
        _mm_storeu_si128((__m128i *)(sums + row),
                         _mm_add_epi32(_mm256_castsi256_si128(all), _mm256_extracti128_si256(all, 1)));
    }
#endif
    for (; row < rows; row++) {
        int32_t sum = 0;
        for (ptrdiff_t b = 0; b < blocks; b++)
            for (int i = 0; i < half; i++) {
                const uint8_t byte = nibbles[row * width + b * half + i];
                const int8_t *values = query + b * CODE_BLOCK + i;
                sum += (int16_t)((byte & 15) * values[0] + (byte >> 4) * values[half]);
            }
        sums[row] = sum;
    }
}
