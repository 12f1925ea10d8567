/* Shows what the build has as a parameter, which is where other packages look for it. */
#include "opal/mca/mca.h"
#include "opal_config.h"

static bool with_cuda;

static const opal_param_t params[] = {
    {"built_with_cuda_support", OPAL_PARAM_BOOL, &with_cuda, OPAL_HAVE_CUDA ? "true" : "false",
     "Whether this library was built with support for CUDA buffers", .is_fact = true},
    {0},
};

OPAL_PARAMS(mpi, params);
