/* Finds the components, and loads those that are DSOs. */
#include "opal/mca/base/catalog.h"

#include "opal/mca/base/report.h"
#include "opal/mca/base/variable.h"
#include "opal/util/alloc.h"
#include "opal/util/log.h"
#include "opal/util/prefix.h"

#include <dirent.h>
#include <dlfcn.h>
#include <fnmatch.h>
#include <stdio.h>
#include <string.h>

/* Configure writes one row for each component that needs one. */
#define OPAL_STATIC(framework, name) \
    extern const opal_component_t mca_##framework##_##name##_component;
#define OPAL_ABSENT(framework, name, why)
#define OPAL_NETWORK(framework, name)
#include "opal_components.h"
#undef OPAL_STATIC
#undef OPAL_ABSENT
#undef OPAL_NETWORK

static const struct configured {
    const char *framework, *name;
    const opal_component_t *component;
    const char *why_absent;
} configured[] = {
#define OPAL_STATIC(framework, name) {#framework, #name, &mca_##framework##_##name##_component},
#define OPAL_ABSENT(framework, name, why) {#framework, #name, .why_absent = (why)},
#define OPAL_NETWORK(framework, name) {#framework, #name},
#include "opal_components.h"
    {0},
};

opal_list_t opal_frameworks;

opal_framework_t *opal_catalog_framework(const char *name)
{
    OPAL_LIST_EACH (framework, &opal_frameworks, opal_framework_t, link) {
        if (strcmp(framework->name, name) == 0) {
            return framework;
        }
    }
    return NULL;
}

opal_catalog_entry_t *opal_catalog_entry(const char *framework_name, const char *name)
{
    const opal_framework_t *framework = opal_catalog_framework(framework_name);
    if (!framework) {
        return NULL;
    }
    OPAL_LIST_EACH (entry, &framework->entries, opal_catalog_entry_t, link) {
        if (strcasecmp(entry->name, name) == 0) {
            return entry;
        }
    }
    return NULL;
}

static opal_framework_t *add_framework(const char *name)
{
    opal_framework_t *framework = opal_alloc(1, sizeof *framework);
    framework->name = opal_strdup(name);
    opal_list_append(&opal_frameworks, &framework->link);
    const opal_param_t selection = {
        .type = OPAL_PARAM_TEXT,
        .storage = &framework->selection,
        .fallback = "",
        .help = "The components that may be used: a,b for only these, ^a,b for all others",
    };
    opal_variable_add(framework->name, &selection);
    return framework;
}

static opal_catalog_entry_t *add_entry(const char *framework_name, const char *name)
{
    opal_framework_t *framework = opal_catalog_framework(framework_name);
    framework = framework ? framework : add_framework(framework_name);
    opal_catalog_entry_t *entry = opal_alloc(1, sizeof *entry);
    entry->framework = framework->name;
    entry->name = opal_strdup(name);
    opal_list_append(&framework->entries, &entry->link);
    return entry;
}

static int adopt(opal_catalog_entry_t *entry, const opal_component_t *component)
{
    const opal_param_t priority = {
        .name = "priority",
        .type = OPAL_PARAM_INT,
        .storage = &entry->priority,
        .fallback = opal_format("%d", component->priority),
        .help = "Components with a higher priority are tried first",
    };
    entry->component = component;
    entry->reason.text[0] = 0;
    char *prefix = opal_format("%s_%s", entry->framework, entry->name);
    int error = opal_variable_add(prefix, &priority);
    int table_error = opal_variable_add_table(prefix, component->params);
    free(prefix);
    entry->error = error ? error : table_error;
    return entry->error;
}

static int add_configured(const struct configured *row)
{
    opal_catalog_entry_t *entry = add_entry(row->framework, row->name);
    if (row->component) {
        return adopt(entry, row->component);
    }
    if (row->why_absent) {
        opal_decline(&entry->reason, "it was not built: %s", row->why_absent);
    } else {
        entry->for_network = true;
        opal_decline(&entry->reason, "its file is missing from %s/lib/opaline",
                     opal_install_prefix());
    }
    return OPAL_SUCCESS;
}

/* The first file that is found for a component is the one used. */
static void add_file(const char *folder, const char *file)
{
    char framework[32], name[64];
    if (fnmatch("mca_*_*.so", file, 0) != 0 ||
        sscanf(file, "mca_%31[a-z0-9]_%63[a-z0-9_]", framework, name) != 2) {
        return;
    }
    opal_catalog_entry_t *entry = opal_catalog_entry(framework, name);
    entry = entry ? entry : add_entry(framework, name);
    if (entry->component && opal_report_is_mine(entry)) {
        opal_log("%s/%s is skipped: %s/%s is built into this library.\n"
                 "Delete the file if another version left it behind.",
                 folder, file, framework, name);
    } else if (!entry->component && !entry->file) {
        entry->file = opal_format("%s/%s", folder, file);
        entry->pending = true;
        entry->reason.text[0] = 0;
    }
}

static void add_folder(const char *folder)
{
    struct dirent **files;
    int count = scandir(folder, &files, NULL, alphasort);
    if (count < 0) {
        return;
    }
    for (int i = 0; i < count; i++) {
        add_file(folder, files[i]->d_name);
        free(files[i]);
    }
    free(files);
}

int opal_catalog_open(const char *folders)
{
    int first_error = OPAL_SUCCESS;
    for (const struct configured *row = configured; row->name; row++) {
        int error = add_configured(row);
        first_error = first_error ? first_error : error;
    }

    char *list = opal_strdup(folders), *rest = list;
    for (const char *folder; (folder = strsep(&rest, ":"));) {
        add_folder(folder);
    }
    free(list);

    char *own = opal_format("%s/lib/opaline", opal_install_prefix());
    add_folder(own);
    free(own);
    return first_error;
}

static const opal_component_t *open_file(opal_catalog_entry_t *entry)
{
    void *library = dlopen(entry->file, RTLD_NOW | RTLD_LOCAL);
    if (!library) {
        return opal_decline(&entry->reason, "it cannot be loaded (%s)", dlerror());
    }
    char *symbol = opal_format("mca_%s_%s_component", entry->framework, entry->name);
    const opal_component_t *component = dlsym(library, symbol);
    free(symbol);
    if (component && strcmp(component->built_for, OPALINE_VERSION) == 0) {
        return component;
    }
    if (component) {
        opal_decline(&entry->reason, "it was built for version %.20s, and this is " OPALINE_VERSION,
                     component->built_for);
    } else {
        opal_decline(&entry->reason, "it does not hold the component that it is named after");
    }
    dlclose(library);
    return NULL;
}

int opal_catalog_load(opal_catalog_entry_t *entry)
{
    if (!entry->pending) {
        return entry->error;
    }
    entry->pending = false;
    const opal_component_t *component = open_file(entry);
    if (component) {
        adopt(entry, component);
        opal_report_unknown_names(entry);
    } else if (opal_report_is_mine(entry)) {
        opal_log("%s is skipped: %s.\nRebuild it, or delete it.", entry->file, entry->reason.text);
    }
    return entry->error;
}

int opal_catalog_load_all(bool with_network)
{
    int first_error = OPAL_SUCCESS;
    OPAL_LIST_EACH (framework, &opal_frameworks, opal_framework_t, link) {
        OPAL_LIST_EACH (entry, &framework->entries, opal_catalog_entry_t, link) {
            if (with_network || !entry->for_network) {
                int error = opal_catalog_load(entry);
                first_error = first_error ? first_error : error;
            }
        }
    }
    return first_error;
}
