/* The reduction loops, compiled for AVX2, and those that convert float16 in hardware. */
#include "opal/datatype/reduce_loops.h"

#ifdef __x86_64__

#include <immintrin.h>

#define OPAL_LOOP_TARGET __attribute__((target("avx2")))
#define F16C_TARGET __attribute__((target("avx2,f16c")))

OPAL_INTEGER_ELEMENTS(OPAL_DEFINE_INTEGER_LOOPS)
OPAL_REAL_ELEMENTS(OPAL_DEFINE_REAL_LOOPS)

opal_loop_table_t opal_loops_avx2 = {OPAL_INTEGER_ELEMENTS(OPAL_INTEGER_ROWS)
                                         OPAL_REAL_ELEMENTS(OPAL_REAL_ROWS)};

F16C_TARGET static inline void convert_and_reduce(opal_operation_t operation, char *out,
                                                  const char *left, const char *right, size_t count)
{
    const size_t lanes = sizeof(__m128i) / sizeof(uint16_t);
    const __m256 nan = _mm256_set1_ps(opal_float_from_bits(OPAL_FLOAT_NAN));
    size_t at = 0;
    for (; count >= lanes; count -= lanes, at += sizeof(__m128i)) {
        __m256 lefts = _mm256_cvtph_ps(_mm_loadu_si128((const void *) (left + at)));
        __m256 rights = _mm256_cvtph_ps(_mm_loadu_si128((const void *) (right + at)));
        __m256 results =
            operation == OPAL_OP_SUM ? _mm256_add_ps(lefts, rights) : _mm256_mul_ps(lefts, rights);
        results = _mm256_blendv_ps(results, nan, _mm256_cmp_ps(results, results, _CMP_UNORD_Q));
        _mm_storeu_si128((void *) (out + at), _mm256_cvtps_ph(results, _MM_FROUND_TO_NEAREST_INT));
    }
    opal_loops_avx2[OPAL_ELEMENT_FLOAT16][operation](out + at, left + at, right + at, count);
}

F16C_TARGET static void convert_and_add(void *out, const void *left, const void *right,
                                        size_t count)
{
    convert_and_reduce(OPAL_OP_SUM, out, left, right, count);
}

F16C_TARGET static void convert_and_multiply(void *out, const void *left, const void *right,
                                             size_t count)
{
    convert_and_reduce(OPAL_OP_PROD, out, left, right, count);
}

opal_loop_table_t opal_loops_f16c = {
    [OPAL_ELEMENT_FLOAT16] =
        {[OPAL_OP_SUM] = convert_and_add, [OPAL_OP_PROD] = convert_and_multiply},
};

#endif
