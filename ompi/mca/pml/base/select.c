/* Selects the pml. */

#include "ompi/mca/pml/pml.h"
#include "opal/mca/mca.h"

#include <stdlib.h>
#include <string.h>

#define NAME_KEY "pml"

static const char *selected_name;

ompi_pml_t ompi_pml;
ompi_message_t ompi_message_no_proc;

int ompi_pml_open(void)
{
    ompi_object_init(&ompi_message_no_proc.object, OMPI_OBJECT_MESSAGE, NULL);
    ompi_object_predefine(&ompi_message_no_proc.object, MPI_MESSAGE_NO_PROC);

    opal_selected_t selected;
    int count;
    int error = opal_mca_select("pml", &selected, 1, &count);
    if (error) {
        return error;
    }
    ompi_pml = *(const ompi_pml_t *) selected.module;
    selected_name = selected.component->name;
    return opal_job_put(NAME_KEY, selected_name, strlen(selected_name) + 1);
}

int ompi_pml_unreachable(opal_name_t peer, int error)
{
    void *theirs = NULL;
    size_t length = 0;
    if (opal_job_get(peer, NAME_KEY, &theirs, &length) == OPAL_SUCCESS &&
        strcmp(theirs, selected_name) != 0) {
        const char *reason = opal_mca_reason("pml", theirs);
        error = opal_fail(OPAL_ERR_UNREACHABLE,
                          "rank %u uses the pml %s, but this rank uses %s%s%s.\n"
                          "Give every rank the same one with --mca pml NAME.",
                          opal_name_rank(peer), (const char *) theirs, selected_name,
                          reason ? ": " : "", reason ? reason : "");
    }
    free(theirs);
    return error;
}

void ompi_pml_close(void)
{
    if (ompi_pml.close) {
        ompi_pml.close();
    }
    ompi_pml = (ompi_pml_t){0};
}
