/* The reduction loops that run on any processor, and the choice of the fastest. */
#include "opal/datatype/reduction.h"

#include "opal/datatype/reduce_loops.h"
#include "opal/mca/mca.h"

#include <math.h>

#ifdef __x86_64__
#include <cpuid.h>
#endif

static int widest_allowed;

static const opal_param_t params[] = {
    {"simd", OPAL_PARAM_CHOICE, &widest_allowed, "avx512",
     "Widest vector instructions for host reductions and copies, where the processor has them",
     .choices = "avx512,avx2,portable"},
    {0},
};

OPAL_PARAMS(op, params);

/* The elements that only the CPU has, under the rules of element.h. */

#ifdef __SIZEOF_FLOAT128__
typedef __float128 float128_t;
#else
typedef long double float128_t;
#endif

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types and names

#define DEFINE_WIDE_REAL(name, type) \
    static inline type settle_##name(type value) \
    { \
        return value != value ? (type) NAN : value; \
    } \
\
    static inline type opal_combine_##name(opal_operation_t operation, type left, type right) \
    { \
        if (operation == OPAL_OP_PROD) { \
            return settle_##name(left * right); \
        } \
        if (operation == OPAL_OP_SUM || left != left || right != right) { \
            return settle_##name(left + right); \
        } \
        bool left_is_less = left < right || (left == right && signbit((double) left)); \
        return left_is_less == (operation == OPAL_OP_MIN) ? left : right; \
    } \
\
    OPAL_DEFINE_PRODUCT(name, type, none) \
    OPAL_DEFINE_COMPLEX(complex_##name, type, OPAL_AS_IS, settle_##name, opal_##name##_product)

DEFINE_WIDE_REAL(long_double, long double)
DEFINE_WIDE_REAL(float128, float128_t)
OPAL_DEFINE_INTEGER(int128, __int128, unsigned __int128)
OPAL_DEFINE_PAIR(long_double_int, long double, int, OPAL_IS_NAN)

#define INTEGERS(X) OPAL_INTEGER_ELEMENTS(X) X(INT128, int128, __int128)
#define REALS(X) \
    OPAL_REAL_ELEMENTS(X) X(LONG_DOUBLE, long_double, long double) X(FLOAT128, float128, float128_t)
#define COMPLEXES(X) \
    OPAL_COMPLEX_ELEMENTS(X) \
    X(COMPLEX_LONG_DOUBLE, complex_long_double, opal_complex_long_double_t) \
    X(COMPLEX_FLOAT128, complex_float128, opal_complex_float128_t)
#define PAIRS(X) OPAL_PAIR_ELEMENTS(X) X(LONG_DOUBLE_INT, long_double_int, opal_long_double_int_t)

/* A pair's padding is not touched: the last one's may lie past the end of the buffer. */
#define COPY_PAIR(type, to, from) \
    (memcpy(to, from, sizeof((type *) 0)->value), \
     memcpy((char *) (to) + offsetof(type, index), (const char *) (from) + offsetof(type, index), \
            sizeof((type *) 0)->index))

#define DEFINE_PAIR_LOOP(OPERATION, ELEMENT, name, type) \
    static void reduce_##name##_##OPERATION(void *out, const void *left, const void *right, \
                                            size_t count) \
    { \
        for (size_t at = 0; at < count * sizeof(type); at += sizeof(type)) { \
            type a; \
            type b; \
            COPY_PAIR(type, &a, (const char *) left + at); \
            COPY_PAIR(type, &b, (const char *) right + at); \
            type result = opal_combine_##name(OPAL_OP_##OPERATION, a, b); \
            COPY_PAIR(type, (char *) out + at, &result); \
        } \
    }

// NOLINTEND(bugprone-macro-parentheses)

#define OPAL_LOOP_TARGET
#define DEFINE_COMPLEX_LOOPS(...) OPAL_COMPLEX_OPERATIONS(OPAL_DEFINE_LOOP, __VA_ARGS__)
#define DEFINE_PAIR_LOOPS(...) OPAL_PAIR_OPERATIONS(DEFINE_PAIR_LOOP, __VA_ARGS__)
#define COMPLEX_ROWS(...) OPAL_COMPLEX_OPERATIONS(OPAL_LOOP_ROW, __VA_ARGS__)
#define PAIR_ROWS(...) OPAL_PAIR_OPERATIONS(OPAL_LOOP_ROW, __VA_ARGS__)
#define EXTENT_ROW(ELEMENT, name, type) [OPAL_ELEMENT_##ELEMENT] = sizeof(type),

// clang-format off
INTEGERS(OPAL_DEFINE_INTEGER_LOOPS)
REALS(OPAL_DEFINE_REAL_LOOPS)
COMPLEXES(DEFINE_COMPLEX_LOOPS)
PAIRS(DEFINE_PAIR_LOOPS)

static opal_loop_table_t portable_loops = {
    INTEGERS(OPAL_INTEGER_ROWS) REALS(OPAL_REAL_ROWS) COMPLEXES(COMPLEX_ROWS) PAIRS(PAIR_ROWS)
};

static const uint8_t extents[OPAL_ELEMENT_COUNT] = {
    INTEGERS(EXTENT_ROW) REALS(EXTENT_ROW) COMPLEXES(EXTENT_ROW) PAIRS(EXTENT_ROW)
};
// clang-format on

size_t opal_element_extent(opal_element_t element)
{
    return extents[element];
}

#ifdef __x86_64__

static bool has_avx512(void)
{
    return __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
           __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
}

/* Not every compiler's __builtin_cpu_supports knows it, and asking is slow in a virtual machine. */
static bool has_f16c(void)
{
    static _Atomic unsigned features;
    if (!features) {
        unsigned words[4] = {0};
        __get_cpuid(1, &words[0], &words[1], &words[2], &words[3]);
        features = words[2];
    }
    return features & bit_F16C;
}

static opal_reduce_loop_t *vector_loop(opal_element_t element, opal_operation_t operation)
{
    opal_simd_t simd = opal_simd();
    if (simd == OPAL_SIMD_PORTABLE) {
        return NULL;
    }
    if (opal_loops_f16c[element][operation] && has_f16c()) {
        return opal_loops_f16c[element][operation];
    }
    return simd == OPAL_SIMD_AVX512 ? opal_loops_avx512[element][operation]
                                    : opal_loops_avx2[element][operation];
}

#endif

opal_simd_t opal_simd(void)
{
#ifdef __x86_64__
    if (widest_allowed != OPAL_SIMD_PORTABLE && __builtin_cpu_supports("avx2")) {
        return widest_allowed == OPAL_SIMD_AVX512 && has_avx512() ? OPAL_SIMD_AVX512
                                                                  : OPAL_SIMD_AVX2;
    }
#endif
    return OPAL_SIMD_PORTABLE;
}

opal_reduce_loop_t *opal_reduce_loop(opal_reduction_t reduction)
{
#ifdef __x86_64__
    opal_reduce_loop_t *loop = vector_loop(reduction.element, reduction.operation);
    if (loop) {
        return loop;
    }
#endif
    return portable_loops[reduction.element][reduction.operation];
}
