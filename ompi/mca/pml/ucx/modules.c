/* Decides when UCX loads its CUDA modules, which start the driver as they load. */
#include "ompi/mca/pml/ucx/ucx.h"

#include <stdlib.h>
#include <string.h>
#include <ucs/config/global_opts.h>
#include <ucs/type/init_once.h>

/* UCX's loader, the same from 1.13 to 1.22. Its header is not installed. */
enum { NEVER_UNLOAD = 1 };
void ucs_load_modules(const char *framework, const char *modules, ucs_init_once_t *once,
                      unsigned flags);

static bool user_left_cuda_out(void)
{
    const char *transports = getenv("UCX_TLS");
    if (!transports || strstr(transports, "all")) {
        return false;
    }
    return transports[0] == '^' ? ucx_matches_any(transports + 1, "cuda")
                                : !strstr(transports, "cuda");
}

/* A detour's signpost can only go by rendezvous. */
static bool rendezvous_is_off(void)
{
    const char *threshold = getenv("UCX_RNDV_THRESH");
    return threshold && strstr(threshold, "inf");
}

bool ucx_modules_withhold_cuda(void)
{
    bool for_good = user_left_cuda_out();
    if (getenv("UCX_MODULES") || (!for_good && (ucx_settings.early_cuda || rendezvous_is_off()))) {
        return false;
    }
    return ucs_global_opts_set_value("MODULES", "^cuda,gda") == UCS_OK && !for_good;
}

/* UCX looks for a framework's modules only once, and has done so by now. */
void ucx_modules_load_cuda(void)
{
    static ucs_init_once_t hooks = UCS_INIT_ONCE_INITIALIZER,
                           transports = UCS_INIT_ONCE_INITIALIZER;
    ucs_global_opts_set_value("MODULES", "cuda,gdrcopy");
    ucs_load_modules("ucm", ":cuda", &hooks, NEVER_UNLOAD);
    ucs_load_modules("uct", ":cuda", &transports, 0);
    ucs_global_opts_set_value("MODULES", "all");
}
