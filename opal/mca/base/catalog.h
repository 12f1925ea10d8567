/* Every component that is known: linked in, found as a DSO, or left out of this build.
 *
 * It is filled by opal_mca_open and lasts as long as the process. A DSO is opened when its
 * framework is first used, and never closed.
 */
#pragma once

#include "opal/mca/mca.h"
#include "opal/util/list.h"

typedef struct opal_catalog_entry {
    opal_link_t link;
    const char *framework, *name;
    const opal_component_t *component; /* NULL until it is loaded */
    char *file;                        /* of a DSO */
    bool pending;                      /* a DSO that has not been tried yet */
    bool for_network;                  /* too slow to open on the chance that it is needed */
    int priority;
    int error;            /* from a bad value of one of its parameters */
    opal_reason_t reason; /* why it is not in use, or "" */
} opal_catalog_entry_t;

typedef struct opal_framework {
    opal_link_t link;
    const char *name;
    const char *selection;               /* the user's list: "a,b", "^c" or "" */
    opal_list_t entries;                 /* of opal_catalog_entry_t */
    const opal_component_t **candidates; /* NULL until they are asked for */
} opal_framework_t;

/* Of opal_framework_t. */
extern opal_list_t opal_frameworks;

/* Lists the components, with the DSOs in the colon-separated `folders` and in the install, and adds
 * the parameters of those that are linked in. */
int opal_catalog_open(const char *folders);

/* Both return NULL if there is none. */
opal_framework_t *opal_catalog_framework(const char *name);
opal_catalog_entry_t *opal_catalog_entry(const char *framework, const char *name);

/* Opens a pending DSO and adds its parameters. One that cannot be used is left with its reason;
 * only a bad value is an error. May be repeated. */
int opal_catalog_load(opal_catalog_entry_t *entry);

/* Loads every DSO, those for networks only if `with_network`. Returns the first error. */
int opal_catalog_load_all(bool with_network);

/* Checks the names in a framework's selection. */
int opal_selection_check(const opal_framework_t *framework);
