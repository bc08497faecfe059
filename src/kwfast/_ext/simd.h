/* Compiles a header of kernels once for each instruction set, and chooses among the copies at run time.
 *
 * Write the kernels once, in a header with no include guard, using what simd_vector.h defines. Wrap the name of
 * every function in KW(), and keep types and constants in a header of their own or behind a guard:
 *
 *     static void KW(halve)(float *x, ptrdiff_t n) {                                     // halving.h
 *         ptrdiff_t i = 0;
 *         for (; i + KW_LANES <= n; i += KW_LANES) vf_store(x + i, vf_load(x + i) * 0.5f);
 *         for (; i < n; i++) x[i] *= 0.5f;
 *     }
 *
 * Then, in the .pyx file:
 *
 *     from kwfast._ext.simd cimport kw_instruction_set
 *
 *     cdef extern from * nogil:
 *         """
 *         #define KW_KERNELS "halving.h"
 *         #include "simd.h"
 *         #define halve(set, ...) KW_CHOOSE(set, halve)(__VA_ARGS__)
 *         """
 *         void halve(int instruction_set, float *x, Py_ssize_t n)
 *
 * Call kw_instruction_set() while holding the GIL, since it reads the environment. Plain C loops in such a header
 * are vectorised by the compiler for each set too.
 */
#ifndef KW_SIMD_H
#define KW_SIMD_H

#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum { KW_BASELINE, KW_AVX2, KW_AVX512 };

#define KW_MOST_LANES 16 /* a buffer padded to a multiple of this suits every set */
#define KW_INLINE static inline __attribute__((always_inline, unused))
#define KW_UNROLL _Pragma("GCC unroll 16")

#ifdef __x86_64__
#include <immintrin.h>
#define KW_CHOOSE(set, name) ((set) == KW_AVX512 ? name##_avx512 : (set) == KW_AVX2 ? name##_avx2 : name##_baseline)

static inline int kw_best_instruction_set(void) {
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return KW_BASELINE;
    return __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") ? KW_AVX512 : KW_AVX2;
}

/* Denormal numbers cost a hundred cycles each on many x86 processors. Returns the mode to restore. */
static inline unsigned kw_flush_denormals(void) {
    unsigned mode = _mm_getcsr();
    _mm_setcsr(mode | 0x8040);
    return mode;
}
static inline void kw_restore_denormals(unsigned mode) { _mm_setcsr(mode); }
#else
#define KW_CHOOSE(set, name) name##_baseline
static inline int kw_best_instruction_set(void) { return KW_BASELINE; }
static inline unsigned kw_flush_denormals(void) { return 0; }
static inline void kw_restore_denormals(unsigned mode) { (void)mode; }
#endif

/* The best set this processor has, or a lower one that KWFAST_INSTRUCTION_SET names. */
static inline int kw_instruction_set(void) {
    const char *name = getenv("KWFAST_INSTRUCTION_SET");
    int best = kw_best_instruction_set();
    if (name && !strcmp(name, "baseline")) return KW_BASELINE;
    if (name && !strcmp(name, "avx2") && best > KW_AVX2) return KW_AVX2;
    return best;
}
#endif

#ifdef KW_KERNELS

#define KW(name) name##_baseline
#define KW_LANES 4
#include "simd_vector.h"
#include KW_KERNELS
#undef KW
#undef KW_LANES

#ifdef __x86_64__
#ifdef __clang__
#pragma clang attribute push(__attribute__((target("avx2,fma"))), apply_to = function)
#else
#pragma GCC push_options
#pragma GCC target("avx2,fma")
#endif
#define KW(name) name##_avx2
#define KW_LANES 8
#include "simd_vector.h"
#include KW_KERNELS
#undef KW
#undef KW_LANES

#ifdef __clang__
#pragma clang attribute pop
#pragma clang attribute push(__attribute__((target("avx512f,avx512dq,avx2,fma"))), apply_to = function)
#else
#pragma GCC target("avx512f,avx512dq")
#endif
#define KW(name) name##_avx512
#define KW_LANES 16
#include "simd_vector.h"
#include KW_KERNELS
#undef KW
#undef KW_LANES

#ifdef __clang__
#pragma clang attribute pop
#else
#pragma GCC pop_options
#endif
#endif

#undef KW_KERNELS
#endif
