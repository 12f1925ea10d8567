/* The info keys that say which kinds of memory the library takes, and which the program uses. */
#include "ompi/info/info.h"
#include "ompi/session/session.h"
#include "opal/mca/mca.h"
#include "opal/util/alloc.h"

#include <stdio.h>
#include <string.h>

#define SUPPORTED_KEY "mpi_memory_alloc_kinds"
#define ASSERTED_KEY "mpi_assert_memory_alloc_kinds"

static const char *requested_kinds;

static const opal_param_t params[] = {
    {"memory_alloc_kinds", OPAL_PARAM_TEXT, &requested_kinds, "",
     "Kinds of memory that the program asks about, such as cuda:device. Those that are supported "
     "come first in the info key mpi_memory_alloc_kinds"},
    {0},
};

OPAL_PARAMS(mpi, params);

static const struct kind {
    const char *name;
    bool needs_cuda, on_device;
} kinds[] = {
    {.name = "mpi"},
    {.name = "mpi:alloc_mem"},
    {.name = "mpi:win_allocate"},
    {.name = "mpi:win_allocate_shared"},
    {.name = "system"},
    {.name = "cuda", .needs_cuda = true, .on_device = true},
    {.name = "cuda:device", .needs_cuda = true, .on_device = true},
    {.name = "cuda:managed", .needs_cuda = true, .on_device = true},
    {.name = "cuda:host", .needs_cuda = true},
};

/* Takes the next item off a comma-separated list. Returns its kind, or NULL if not supported. */
static const struct kind *take_kind(const char **list)
{
    const char *item = *list;
    size_t length = strcspn(item, ",");
    *list += length + (item[length] == ',');
    for (const struct kind *kind = kinds; kind < kinds + OPAL_COUNT_OF(kinds); kind++) {
        if (strlen(kind->name) == length && strncmp(kind->name, item, length) == 0) {
            return kind->needs_cuda && opal_mca_reason("accelerator", "cuda") ? NULL : kind;
        }
    }
    return NULL;
}

void ompi_info_put_supported_kinds(ompi_info_t *hints, const ompi_info_t *given)
{
    const char *requested = ompi_info_get(given, SUPPORTED_KEY);
    char *candidates = opal_format("%s,mpi,system,cuda", requested ? requested : requested_kinds);
    bool listed[OPAL_COUNT_OF(kinds)] = {false};
    char value[MPI_MAX_INFO_VAL];
    size_t length = 0;
    for (const char *rest = candidates; *rest;) {
        const struct kind *kind = take_kind(&rest);
        if (kind && !listed[kind - kinds]) {
            listed[kind - kinds] = true;
            length += (size_t) snprintf(value + length, sizeof value - length, "%s%s",
                                        length ? "," : "", kind->name);
        }
    }
    ompi_info_put(hints, SUPPORTED_KEY, value);
    free(candidates);
}

static bool all_supported(const char *list, bool *any_on_device)
{
    while (*list) {
        const struct kind *kind = take_kind(&list);
        if (!kind) {
            return false;
        }
        *any_on_device |= kind->on_device;
    }
    return true;
}

bool ompi_info_put_memory_kinds(ompi_info_t *hints, const ompi_info_t *given,
                                const ompi_session_t *session)
{
    ompi_info_put_supported_kinds(hints, session ? session->hints : NULL);
    const char *asserted = ompi_info_get(given, ASSERTED_KEY);
    if (!asserted) {
        asserted = ompi_info_get(hints, ASSERTED_KEY);
    }
    bool any_on_device = false;
    if (!asserted || !*asserted || !all_supported(asserted, &any_on_device)) {
        ompi_info_remove(hints, ASSERTED_KEY);
        return false;
    }
    ompi_info_put(hints, ASSERTED_KEY, asserted);
    return !any_on_device;
}
