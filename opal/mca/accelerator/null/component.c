/* Stands in when no other accelerator is in use: all memory is the host's. */
#include "opal/mca/accelerator/module.h"
#include "opal/mca/mca.h"

static bool null_is_usable(opal_reason_t *why)
{
    const char *reason = opal_mca_reason("accelerator", "cuda");
    return opal_decline(why, "the cuda component is not in use: %s",
                        reason ? reason : "the null component has a higher priority");
}

static void null_close(void)
{
}

static void *null_query(opal_reason_t *why OPAL_UNUSED)
{
    static opal_accelerator_t module = {.close = null_close, .is_usable = null_is_usable};
    return &module;
}

OPAL_COMPONENT(accelerator, null, .priority = 0, .query = null_query);
