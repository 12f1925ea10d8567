/* Reads what GPU code an ELF file carries, and whether a GPU and its driver can run it.
 *
 * nvcc gives each source file a unit, which holds images: cubins for particular architectures, and
 * PTX for the driver to compile. Any bytes may be passed: what is damaged is passed over.
 */
#pragma once

#include "opal/util/compiler.h"

/* An architecture is a number such as 90, and a version of CUDA one such as 12040. */
typedef struct fatbin_target {
    int architecture, driver_version;
} fatbin_target_t;

enum { FATBIN_MOST_ARCHITECTURES = 32 };

typedef struct fatbin_survey {
    size_t units;
    size_t with_cubin;                     /* that fits */
    size_t with_ptx;                       /* instead, which the driver can compile */
    size_t with_too_new_ptx;               /* and nothing else that fits */
    int version_needed;                    /* by those */
    int cubins[FATBIN_MOST_ARCHITECTURES]; /* each architecture once; the unused places are zero */
    bool damaged;
} fatbin_survey_t;

/* False if this is not a 64-bit little-endian ELF file. */
bool fatbin_survey(const void *file, size_t size, fatbin_target_t target, fatbin_survey_t *survey);
