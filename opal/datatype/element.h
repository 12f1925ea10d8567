/* The arithmetic of every predefined reduction on one element. Kernels compile this too.
 *
 * For each row X(ELEMENT, name, type) of the lists below there is
 *
 *     type opal_combine_name(opal_operation_t operation, type left, type right);
 *
 * which folds to one operation when that is a constant. It gives the same bits on every processor:
 * integers wrap, each floating-point step rounds to nearest even and is never fused with the next,
 * and a NaN that arithmetic, MIN or MAX yields is the positive quiet one with no payload.
 */
#pragma once

#include "opal/datatype/host_device.h"
#include "opal/datatype/reduction.h"

#include <stdint.h>
#include <string.h>

/* Each list of elements has the list of operations that are defined on it. */

#define OPAL_INTEGER_ELEMENTS(X) \
    X(INT8, int8, int8_t) \
    X(UINT8, uint8, uint8_t) \
    X(INT16, int16, int16_t) \
    X(UINT16, uint16, uint16_t) \
    X(INT32, int32, int32_t) \
    X(UINT32, uint32, uint32_t) \
    X(INT64, int64, int64_t) \
    X(UINT64, uint64, uint64_t)
#define OPAL_INTEGER_OPERATIONS(X, ...) \
    OPAL_REAL_OPERATIONS(X, __VA_ARGS__) \
    X(BAND, __VA_ARGS__) \
    X(BOR, __VA_ARGS__) \
    X(BXOR, __VA_ARGS__) \
    X(LAND, __VA_ARGS__) \
    X(LOR, __VA_ARGS__) \
    X(LXOR, __VA_ARGS__)

/* The 16-bit formats are held as their bits. */
#define OPAL_REAL_ELEMENTS(X) \
    X(FLOAT16, float16, uint16_t) \
    X(BFLOAT16, bfloat16, uint16_t) \
    X(FLOAT, float, float) \
    X(DOUBLE, double, double)
#define OPAL_REAL_OPERATIONS(X, ...) \
    OPAL_COMPLEX_OPERATIONS(X, __VA_ARGS__) X(MIN, __VA_ARGS__) X(MAX, __VA_ARGS__)

/* Structs of `real` and `imaginary`. */
#define OPAL_COMPLEX_ELEMENTS(X) \
    X(COMPLEX_FLOAT16, complex_float16, opal_complex_float16_t) \
    X(COMPLEX_FLOAT, complex_float, opal_complex_float_t) \
    X(COMPLEX_DOUBLE, complex_double, opal_complex_double_t)
#define OPAL_COMPLEX_OPERATIONS(X, ...) X(SUM, __VA_ARGS__) X(PROD, __VA_ARGS__)

/* Structs of `value` and `index`. Their padding is not data: load and store the two members. */
#define OPAL_PAIR_ELEMENTS(X) \
    X(SHORT_INT, short_int, opal_short_int_t) \
    X(INT_INT, int_int, opal_int_int_t) \
    X(LONG_INT, long_int, opal_long_int_t) \
    X(FLOAT_INT, float_int, opal_float_int_t) \
    X(DOUBLE_INT, double_int, opal_double_int_t) \
    X(FLOAT_FLOAT, float_float, opal_float_float_t) \
    X(DOUBLE_DOUBLE, double_double, opal_double_double_t)
#define OPAL_PAIR_OPERATIONS(X, ...) X(MINLOC, __VA_ARGS__) X(MAXLOC, __VA_ARGS__)

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types

/* Integers. Sums and products are made in an unsigned type, where overflow is defined. */

#define OPAL_DEFINE_INTEGER(name, type, unsigned_type) \
    OPAL_HOST_DEVICE type opal_combine_##name(opal_operation_t operation, type left, type right) \
    { \
        switch (operation) { \
        case OPAL_OP_SUM: \
            return (type) ((unsigned_type) left + (unsigned_type) right); \
        case OPAL_OP_PROD: \
            return (type) ((unsigned_type) left * (unsigned_type) right); \
        case OPAL_OP_MIN: \
            return left < right ? left : right; \
        case OPAL_OP_MAX: \
            return left > right ? left : right; \
        case OPAL_OP_BAND: \
            return (type) (left & right); \
        case OPAL_OP_BOR: \
            return (type) (left | right); \
        case OPAL_OP_BXOR: \
            return (type) (left ^ right); \
        case OPAL_OP_LAND: \
            return (type) ((left != 0) & (right != 0)); \
        case OPAL_OP_LOR: \
            return (type) ((left | right) != 0); \
        default: \
            return (type) ((left != 0) ^ (right != 0)); \
        } \
    }

OPAL_DEFINE_INTEGER(int8, int8_t, uint32_t)
OPAL_DEFINE_INTEGER(uint8, uint8_t, uint32_t)
OPAL_DEFINE_INTEGER(int16, int16_t, uint32_t)
OPAL_DEFINE_INTEGER(uint16, uint16_t, uint32_t)
OPAL_DEFINE_INTEGER(int32, int32_t, uint32_t)
OPAL_DEFINE_INTEGER(uint32, uint32_t, uint32_t)
OPAL_DEFINE_INTEGER(int64, int64_t, uint64_t)
OPAL_DEFINE_INTEGER(uint64, uint64_t, uint64_t)

/* Floating-point formats */

#define OPAL_DEFINE_CAST(name, to_type, from_type) \
    OPAL_HOST_DEVICE to_type name(from_type from) \
    { \
        to_type to; \
        memcpy(&to, &from, sizeof to); \
        return to; \
    }

OPAL_DEFINE_CAST(opal_float_to_bits, uint32_t, float)
OPAL_DEFINE_CAST(opal_float_from_bits, float, uint32_t)
OPAL_DEFINE_CAST(opal_double_to_bits, uint64_t, double)
OPAL_DEFINE_CAST(opal_double_from_bits, double, uint64_t)

#define OPAL_FLOAT16_INFINITY 0x7c00
#define OPAL_FLOAT16_NAN 0x7e00
#define OPAL_BFLOAT16_INFINITY 0x7f80
#define OPAL_BFLOAT16_NAN 0x7fc0
#define OPAL_FLOAT_INFINITY 0x7f800000
#define OPAL_FLOAT_NAN 0x7fc00000
#define OPAL_DOUBLE_INFINITY 0x7ff0000000000000
#define OPAL_DOUBLE_NAN 0x7ff8000000000000

/* Chooses without a branch, so that a loop around floating-point steps can be vectorized. */
OPAL_HOST_DEVICE uint32_t opal_choose_bits(bool condition, uint32_t if_true, uint32_t if_false)
{
    uint32_t mask = 0U - (uint32_t) condition;
    return (if_true & mask) | (if_false & ~mask);
}

OPAL_HOST_DEVICE float opal_float16_widen(uint16_t bits)
{
#ifdef __CUDA_ARCH__
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
    return value;
#else
    const uint32_t rebias = (127 - 15) << 23;
    int32_t magnitude = bits & 0x7fff;
    uint32_t normal = ((uint32_t) magnitude << 13) + rebias;
    normal += magnitude >= OPAL_FLOAT16_INFINITY ? rebias : 0;
    uint32_t subnormal = opal_float_to_bits((float) magnitude / (1 << 24));
    uint32_t sign = (uint32_t) (bits & 0x8000) << 16;
    return opal_float_from_bits(sign | opal_choose_bits(magnitude < 0x400, subnormal, normal));
#endif
}

OPAL_HOST_DEVICE uint16_t opal_float16_narrow(float value)
{
    uint32_t magnitude = opal_float_to_bits(value) & 0x7fffffff;
#ifdef __CUDA_ARCH__
    uint16_t bits;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
#else
    uint32_t normal = (magnitude - ((127 - 15) << 23) + 0xfff + (magnitude >> 13 & 1)) >> 13;
    normal = normal < OPAL_FLOAT16_INFINITY ? normal : OPAL_FLOAT16_INFINITY;
    /* The last place of one half is the last place of a subnormal, so the addition rounds. */
    uint32_t subnormal =
        opal_float_to_bits(opal_float_from_bits(magnitude) + 0.5F) - opal_float_to_bits(0.5F);
    uint32_t bits = (opal_float_to_bits(value) >> 16 & 0x8000) |
                    opal_choose_bits(magnitude < (127 - 14) << 23, subnormal, normal);
#endif
    return (uint16_t) opal_choose_bits(magnitude > OPAL_FLOAT_INFINITY, OPAL_FLOAT16_NAN, bits);
}

OPAL_HOST_DEVICE float opal_bfloat16_widen(uint16_t bits)
{
    return opal_float_from_bits((uint32_t) bits << 16);
}

OPAL_HOST_DEVICE uint16_t opal_bfloat16_narrow(float value)
{
    uint32_t bits = opal_float_to_bits(value);
    uint32_t rounded = (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
    return (uint16_t) (value != value ? OPAL_BFLOAT16_NAN : rounded);
}

/* Processors differ in which NaN they yield, so every result passes through these. */
OPAL_HOST_DEVICE float opal_float_settle(float value)
{
    return value != value ? opal_float_from_bits(OPAL_FLOAT_NAN) : value;
}

OPAL_HOST_DEVICE double opal_double_settle(double value)
{
    return value != value ? opal_double_from_bits(OPAL_DOUBLE_NAN) : value;
}

/* MIN and MAX on the bits of a format: a NaN wins, and -0 is less than +0. Flipping the magnitude
 * of negative numbers makes the bits sort as integers. */
#define OPAL_DEFINE_EXTREME(name, type, signed_type, infinity, nan) \
    OPAL_HOST_DEVICE type opal_##name##_extreme(opal_operation_t operation, type left, type right) \
    { \
        const type magnitude = (type) ~(type) 0 >> 1; \
        signed_type left_key = (signed_type) ((signed_type) left < 0 ? left ^ magnitude : left); \
        signed_type right_key = \
            (signed_type) ((signed_type) right < 0 ? right ^ magnitude : right); \
        type chosen = (operation == OPAL_OP_MIN ? left_key < right_key : left_key > right_key) \
                          ? left \
                          : right; \
        bool unordered = ((signed_type) (left & magnitude) > infinity) | \
                         ((signed_type) (right & magnitude) > infinity); \
        return unordered ? (type) nan : chosen; \
    }

OPAL_DEFINE_EXTREME(float16, uint16_t, int16_t, OPAL_FLOAT16_INFINITY, OPAL_FLOAT16_NAN)
OPAL_DEFINE_EXTREME(bfloat16, uint16_t, int16_t, OPAL_BFLOAT16_INFINITY, OPAL_BFLOAT16_NAN)
OPAL_DEFINE_EXTREME(float, uint32_t, int32_t, OPAL_FLOAT_INFINITY, OPAL_FLOAT_NAN)
OPAL_DEFINE_EXTREME(double, uint64_t, int64_t, OPAL_DOUBLE_INFINITY, OPAL_DOUBLE_NAN)

/* A product that the compiler cannot fuse with an addition. */
#ifdef __CUDA_ARCH__
#define OPAL_DEFINE_PRODUCT(name, type, intrinsic) \
    OPAL_HOST_DEVICE type opal_##name##_product(type left, type right) \
    { \
        return intrinsic(left, right); \
    }
#else
#define OPAL_DEFINE_PRODUCT(name, type, intrinsic) \
    OPAL_HOST_DEVICE type opal_##name##_product(type left, type right) \
    { \
        volatile type product = left * right; \
        return product; \
    }
#endif

OPAL_DEFINE_PRODUCT(float, float, __fmul_rn)
OPAL_DEFINE_PRODUCT(double, double, __dmul_rn)

/* `widen` and `narrow` lead to and from the type that the arithmetic is done in. A float has more
 * than twice the digits of the 16-bit formats, so rounding twice gives what rounding once would. */
#define OPAL_DEFINE_REAL(name, type, widen, narrow, to_bits, from_bits) \
    OPAL_HOST_DEVICE type opal_combine_##name(opal_operation_t operation, type left, type right) \
    { \
        switch (operation) { \
        case OPAL_OP_SUM: \
            return narrow(widen(left) + widen(right)); \
        case OPAL_OP_PROD: \
            return narrow(widen(left) * widen(right)); \
        default: \
            return from_bits(opal_##name##_extreme(operation, to_bits(left), to_bits(right))); \
        } \
    }

#define OPAL_AS_IS(value) (value)

OPAL_DEFINE_REAL(float16, uint16_t, opal_float16_widen, opal_float16_narrow, OPAL_AS_IS, OPAL_AS_IS)
OPAL_DEFINE_REAL(bfloat16, uint16_t, opal_bfloat16_widen, opal_bfloat16_narrow, OPAL_AS_IS,
                 OPAL_AS_IS)
OPAL_DEFINE_REAL(float, float, OPAL_AS_IS, opal_float_settle, opal_float_to_bits,
                 opal_float_from_bits)
OPAL_DEFINE_REAL(double, double, OPAL_AS_IS, opal_double_settle, opal_double_to_bits,
                 opal_double_from_bits)

/* Complex numbers multiply by the textbook formula, with no recovery of infinities. */

#define OPAL_DEFINE_COMPLEX(name, type, widen, narrow, product) \
    typedef struct opal_##name { \
        type real, imaginary; \
    } opal_##name##_t; \
\
    OPAL_HOST_DEVICE opal_##name##_t opal_combine_##name( \
        opal_operation_t operation, opal_##name##_t left, opal_##name##_t right) \
    { \
        opal_##name##_t result; \
        if (operation == OPAL_OP_SUM) { \
            result.real = narrow(widen(left.real) + widen(right.real)); \
            result.imaginary = narrow(widen(left.imaginary) + widen(right.imaginary)); \
        } else { \
            result.real = narrow(product(widen(left.real), widen(right.real)) - \
                                 product(widen(left.imaginary), widen(right.imaginary))); \
            result.imaginary = narrow(product(widen(left.real), widen(right.imaginary)) + \
                                      product(widen(left.imaginary), widen(right.real))); \
        } \
        return result; \
    }

OPAL_DEFINE_COMPLEX(complex_float16, uint16_t, opal_float16_widen, opal_float16_narrow,
                    opal_float_product)
OPAL_DEFINE_COMPLEX(complex_float, float, OPAL_AS_IS, opal_float_settle, opal_float_product)
OPAL_DEFINE_COMPLEX(complex_double, double, OPAL_AS_IS, opal_double_settle, opal_double_product)

/* Pairs. A NaN beats every number. Among equal values, and among NaNs, the lower index wins. */

#define OPAL_DEFINE_PAIR(name, value_type, index_type, is_nan) \
    typedef struct opal_##name { \
        value_type value; \
        index_type index; \
    } opal_##name##_t; \
\
    OPAL_HOST_DEVICE opal_##name##_t opal_combine_##name( \
        opal_operation_t operation, opal_##name##_t left, opal_##name##_t right) \
    { \
        if (is_nan(left.value) != is_nan(right.value)) { \
            return is_nan(left.value) ? left : right; \
        } \
        if (is_nan(left.value) || left.value == right.value) { \
            return right.index < left.index ? right : left; \
        } \
        return (left.value < right.value) == (operation == OPAL_OP_MINLOC) ? left : right; \
    }

#define OPAL_IS_NAN(value) ((value) != (value))
#define OPAL_NEVER_NAN(value) ((void) (value), false)

OPAL_DEFINE_PAIR(short_int, short, int, OPAL_NEVER_NAN)
OPAL_DEFINE_PAIR(int_int, int, int, OPAL_NEVER_NAN)
OPAL_DEFINE_PAIR(long_int, long, int, OPAL_NEVER_NAN)
OPAL_DEFINE_PAIR(float_int, float, int, OPAL_IS_NAN)
OPAL_DEFINE_PAIR(double_int, double, int, OPAL_IS_NAN)
OPAL_DEFINE_PAIR(float_float, float, float, OPAL_IS_NAN)
OPAL_DEFINE_PAIR(double_double, double, double, OPAL_IS_NAN)

// NOLINTEND(bugprone-macro-parentheses)
