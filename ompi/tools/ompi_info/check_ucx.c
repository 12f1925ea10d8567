/* Asks the UCX that pml/ucx uses which kinds of memory it can send. */
#include "ompi/tools/ompi_info/check.h"

#include "ompi/tools/ompi_info/findings.h"
#include "opal/mca/base/catalog.h"

#if __has_include(<ucp/api/ucp.h>)
#include <dlfcn.h>
#include <ucp/api/ucp.h>

/* The tool does not link to UCX, which is slow to load. */
#define UCP(function) ((__typeof__(&(function))) dlsym(library, #function))

static bool report_memory_types(void)
{
    void *library = dlopen("libucp.so.0", RTLD_LAZY | RTLD_NOLOAD);
    ucp_params_t wanted = {.field_mask = UCP_PARAM_FIELD_FEATURES, .features = UCP_FEATURE_TAG};
    ucp_context_h context;
    if (!library ||
        UCP(ucp_init_version)(UCP_API_MAJOR, UCP_API_MINOR, &wanted, NULL, &context) != UCS_OK) {
        return false;
    }
    ucp_context_attr_t facts = {.field_mask = UCP_ATTR_FIELD_MEMORY_TYPES};
    UCP(ucp_context_query)(context, &facts);
    UCP(ucp_cleanup)(context);
    bool cuda = facts.memory_types >> UCS_MEMORY_TYPE_CUDA & 1;
    bool managed = facts.memory_types >> UCS_MEMORY_TYPE_CUDA_MANAGED & 1;
    finding_add(cuda ? VERDICT_OK : VERDICT_NOTE, "ucx",
                cuda ? NULL : "For GPU data to bypass the host between nodes, use a UCX with CUDA.",
                "UCX %s takes host%s%s memory", UCP(ucp_get_version_string)(), cuda ? ", cuda" : "",
                managed ? ", cuda-managed" : "");
    return true;
}
#else
static bool report_memory_types(void)
{
    return false;
}
#endif

void check_ucx(void)
{
    opal_catalog_entry_t *entry = opal_catalog_entry("pml", "ucx");
    if (entry) {
        opal_catalog_load(entry);
    }
    if (!entry || !entry->component) {
        finding_add(VERDICT_NOTE, "ucx",
                    "Nodes talk by TCP. For InfiniBand or RoCE, install UCX and build --with-ucx.",
                    "not available: %s", entry ? entry->reason.text : "not built");
    } else if (!report_memory_types()) {
        finding_add(VERDICT_NOTE, "ucx", "See what ucx_info -d says, and check UCX_TLS.",
                    "UCX loads, but does not start");
    }
}
