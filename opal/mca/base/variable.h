/* The registry of parameters, each under its full name, for tools and MPI_T.
 *
 * It is filled by opal_mca_open, and grows when a component is loaded. Entries never move or go.
 */
#pragma once

#include "opal/mca/base/settings.h"
#include "opal/mca/mca.h"

typedef struct opal_variable {
    char *name;
    opal_param_t param;
    char *framework;               /* the first word of the name */
    char *component;               /* the rest of its table's prefix, or "base" */
    const opal_setting_t *setting; /* NULL while it has its default */
    char *assigned;                /* the text given to opal_variable_assign, or NULL */
    int tool_scope;                /* what MPI_T has told a tool, or zero */
} opal_variable_t;

/* The settings of this process. */
extern opal_settings_t opal_mca_settings;

/* Adds a parameter, which is copied, and gives it its value. It is named PREFIX_NAME, or PREFIX if
 * it has no name. A bad value is an error, and leaves the default. */
int opal_variable_add(const char *prefix, const opal_param_t *param);

/* The same for each row of a table, which may be NULL. Returns the first error. */
int opal_variable_add_table(const char *prefix, const opal_param_t *rows);

size_t opal_variable_count(void);
opal_variable_t *opal_variable_at(size_t index);

/* NULL if there is none. */
opal_variable_t *opal_variable_find(const char *name);

/* Changes the value. Only safe before anything has used the old one. */
int opal_variable_assign(opal_variable_t *variable, const char *text);
