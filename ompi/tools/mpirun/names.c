/* Keeps what the ranks of all mpirun's jobs publish. Only the server's thread comes here. */
#include "ompi/tools/mpirun/server.h"

#include "opal/util/alloc.h"
#include "opal/util/list.h"

#include <pmix.h>
#include <string.h>

struct entry {
    opal_link_t link;
    pmix_pdata_t data;
};

static opal_list_t entries;

static struct entry *find(const char *key)
{
    OPAL_LIST_EACH (entry, &entries, struct entry, link) {
        if (strcmp(entry->data.key, key) == 0) {
            return entry;
        }
    }
    return NULL;
}

/* The server passes its own instructions in the same array as the data. */
static bool is_directive(const pmix_info_t *info)
{
    return strncmp(info->key, "pmix", strlen("pmix")) == 0;
}

pmix_status_t mpirun_publish(const pmix_proc_t *caller, const pmix_info_t info[], size_t count,
                             pmix_op_cbfunc_t done, void *done_argument)
{
    for (size_t i = 0; i < count; i++) {
        if (find(info[i].key)) {
            return PMIX_ERR_DUPLICATE_KEY;
        }
    }
    for (size_t i = 0; i < count; i++) {
        if (!is_directive(&info[i])) {
            struct entry *entry = opal_alloc(1, sizeof *entry);
            entry->data.proc = *caller;
            memcpy(entry->data.key, info[i].key, sizeof entry->data.key);
            PMIx_Value_xfer(&entry->data.value, &info[i].value);
            opal_list_append(&entries, &entry->link);
        }
    }
    done(PMIX_SUCCESS, done_argument);
    return PMIX_SUCCESS;
}

pmix_status_t mpirun_look_up(const pmix_proc_t *caller OPAL_UNUSED, char **keys,
                             const pmix_info_t info[] OPAL_UNUSED, size_t count OPAL_UNUSED,
                             pmix_lookup_cbfunc_t done, void *done_argument)
{
    pmix_pdata_t *found = NULL;
    size_t found_count = 0, capacity = 0;
    for (; keys && *keys; keys++) {
        const struct entry *entry = find(*keys);
        if (entry) {
            found = opal_grow(found, found_count, &capacity, sizeof *found);
            found[found_count++] = entry->data;
        }
    }
    done(found ? PMIX_SUCCESS : PMIX_ERR_NOT_FOUND, found, found_count, done_argument);
    free(found);
    return PMIX_SUCCESS;
}

static bool is_among(const char *key, char *const *keys)
{
    while (*keys && strcmp(*keys, key) != 0) {
        keys++;
    }
    return *keys != NULL;
}

/* Any rank of the job that published a key may withdraw it. No keys means all of the caller's. */
pmix_status_t mpirun_unpublish(const pmix_proc_t *caller, char **keys,
                               const pmix_info_t info[] OPAL_UNUSED, size_t count OPAL_UNUSED,
                               pmix_op_cbfunc_t done, void *done_argument)
{
    pmix_status_t status = keys ? PMIX_ERR_NOT_FOUND : PMIX_SUCCESS;
    OPAL_LIST_EACH (entry, &entries, struct entry, link) {
        if (strcmp(entry->data.proc.nspace, caller->nspace) == 0 &&
            (keys ? is_among(entry->data.key, keys) : entry->data.proc.rank == caller->rank)) {
            opal_list_remove(&entries, &entry->link);
            PMIx_Value_destruct(&entry->data.value);
            free(entry);
            status = PMIX_SUCCESS;
        }
    }
    done(status, done_argument);
    return PMIX_SUCCESS;
}
