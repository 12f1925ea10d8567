/* Sorts the tool interface's variables into categories. */
#include "ompi/mpit/mpit.h"

#include "opal/util/alloc.h"

#include <string.h>

enum { PATHS = 0 };

/* Variables are only ever added, so the order of first appearance keeps each index valid. */
static bool starts_a_category(size_t position)
{
    for (size_t earlier = 0; earlier < position; earlier++) {
        if (strcmp(opal_variable_at(earlier)->framework, opal_variable_at(position)->framework) ==
            0) {
            return false;
        }
    }
    return true;
}

/* NULL past the last. */
static const char *name_of(int index)
{
    if (index == PATHS) {
        return "paths";
    }
    for (size_t i = 0; i < opal_variable_count(); i++) {
        if (starts_a_category(i) && --index == PATHS) {
            return opal_variable_at(i)->framework;
        }
    }
    return NULL;
}

int ompi_mpit_category_count(void)
{
    int count = PATHS + 1;
    for (size_t i = 0; i < opal_variable_count(); i++) {
        count += starts_a_category(i);
    }
    return count;
}

int ompi_mpit_category_index(const char *name, int *index)
{
    const char *known;
    for (int i = 0; (known = name_of(i)); i++) {
        if (strcmp(known, name) == 0) {
            *index = i;
            return MPI_SUCCESS;
        }
    }
    return MPI_T_ERR_INVALID_NAME;
}

int ompi_mpit_category_members(int index, ompi_mpit_member_t sort, int most, int indices[])
{
    const int totals[] = {[OMPI_MPIT_CVARS] = (int) opal_variable_count(),
                          [OMPI_MPIT_PVARS] = OMPI_MPIT_PVAR_COUNT,
                          [OMPI_MPIT_EVENTS] = OMPI_MPIT_EVENT_COUNT,
                          [OMPI_MPIT_CATEGORIES] = 0};
    const char *name = name_of(index);
    int count = 0;
    for (int i = 0; i < totals[sort]; i++) {
        bool belongs = sort == OMPI_MPIT_CVARS
                           ? strcmp(opal_variable_at((size_t) i)->framework, name) == 0
                           : index == PATHS;
        if (belongs && count < most) {
            indices[count] = i;
        }
        count += belongs;
    }
    return count;
}

int ompi_mpit_category_info(int index, char *name, int *name_length, char *description,
                            int *description_length, int *cvar_count, int *pvar_count,
                            int *category_count)
{
    char *text = index == PATHS ? opal_strdup("The traffic on each path that data can take")
                                : opal_format("The parameters that start with %s", name_of(index));
    ompi_mpit_put_text(name_of(index), name, name_length);
    ompi_mpit_put_text(text, description, description_length);
    free(text);
    OMPI_MPIT_PUT(cvar_count, ompi_mpit_category_members(index, OMPI_MPIT_CVARS, 0, NULL));
    OMPI_MPIT_PUT(pvar_count, ompi_mpit_category_members(index, OMPI_MPIT_PVARS, 0, NULL));
    OMPI_MPIT_PUT(category_count, 0);
    return MPI_SUCCESS;
}
