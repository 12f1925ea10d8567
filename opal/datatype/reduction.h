/* The predefined reductions, by operation and machine type. Kernels include this too. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

typedef enum opal_operation {
    OPAL_OP_SUM,
    OPAL_OP_PROD,
    OPAL_OP_MIN,
    OPAL_OP_MAX,
    OPAL_OP_BAND,
    OPAL_OP_BOR,
    OPAL_OP_BXOR,
    OPAL_OP_LAND,
    OPAL_OP_LOR,
    OPAL_OP_LXOR,
    OPAL_OP_MINLOC,
    OPAL_OP_MAXLOC,
    OPAL_OP_COUNT,
} opal_operation_t;

typedef enum opal_element {
    OPAL_ELEMENT_INT8,
    OPAL_ELEMENT_UINT8,
    OPAL_ELEMENT_INT16,
    OPAL_ELEMENT_UINT16,
    OPAL_ELEMENT_INT32,
    OPAL_ELEMENT_UINT32,
    OPAL_ELEMENT_INT64,
    OPAL_ELEMENT_UINT64,
    OPAL_ELEMENT_FLOAT16,
    OPAL_ELEMENT_BFLOAT16,
    OPAL_ELEMENT_FLOAT,
    OPAL_ELEMENT_DOUBLE,
    OPAL_ELEMENT_COMPLEX_FLOAT16,
    OPAL_ELEMENT_COMPLEX_FLOAT,
    OPAL_ELEMENT_COMPLEX_DOUBLE,
    /* A value and an index, laid out as a C struct. */
    OPAL_ELEMENT_SHORT_INT,
    OPAL_ELEMENT_INT_INT,
    OPAL_ELEMENT_LONG_INT,
    OPAL_ELEMENT_FLOAT_INT,
    OPAL_ELEMENT_DOUBLE_INT,
    OPAL_ELEMENT_FLOAT_FLOAT,
    OPAL_ELEMENT_DOUBLE_DOUBLE,
    /* From here on, only the CPU has them. */
    OPAL_ELEMENT_FIRST_HOST_ONLY,
    OPAL_ELEMENT_LONG_DOUBLE = OPAL_ELEMENT_FIRST_HOST_ONLY,
    OPAL_ELEMENT_COMPLEX_LONG_DOUBLE,
    OPAL_ELEMENT_LONG_DOUBLE_INT,
    OPAL_ELEMENT_INT128,
    OPAL_ELEMENT_FLOAT128,
    OPAL_ELEMENT_COMPLEX_FLOAT128,
    OPAL_ELEMENT_COUNT,
} opal_element_t;

typedef struct opal_reduction {
    opal_operation_t operation;
    opal_element_t element;
} opal_reduction_t;

/* From one element of an array to the next, padding included. */
size_t opal_element_extent(opal_element_t element);

/* Sets out[i] = left[i] op right[i] in host memory of any alignment. `out` may be either input. */
typedef void opal_reduce_loop_t(void *out, const void *left, const void *right, size_t count);

typedef enum opal_simd { OPAL_SIMD_AVX512, OPAL_SIMD_AVX2, OPAL_SIMD_PORTABLE } opal_simd_t;

/* The widest vector instructions that this processor has and the user allows. */
opal_simd_t opal_simd(void);

/* The fastest loop for this processor, or NULL if the operation is not defined on the element. */
opal_reduce_loop_t *opal_reduce_loop(opal_reduction_t reduction);
