/* The reduction loops, compiled for AVX-512. */
#include "opal/datatype/reduce_loops.h"

#ifdef __x86_64__

#define OPAL_LOOP_TARGET __attribute__((target("avx512f,avx512bw,avx512dq,avx512vl")))

OPAL_INTEGER_ELEMENTS(OPAL_DEFINE_INTEGER_LOOPS)
OPAL_REAL_ELEMENTS(OPAL_DEFINE_REAL_LOOPS)

opal_loop_table_t opal_loops_avx512 = {OPAL_INTEGER_ELEMENTS(OPAL_INTEGER_ROWS)
                                           OPAL_REAL_ELEMENTS(OPAL_REAL_ROWS)};

#endif
