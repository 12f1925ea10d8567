/* Selects the pml. */

#include "ompi/mca/pml/pml.h"
#include "opal/mca/mca.h"

ompi_pml_t ompi_pml;
ompi_message_t ompi_message_no_proc;

int ompi_pml_open(void)
{
    ompi_object_init(&ompi_message_no_proc.object, OMPI_OBJECT_MESSAGE, NULL);
    ompi_object_predefine(&ompi_message_no_proc.object, MPI_MESSAGE_NO_PROC);

    opal_selected_t selected;
    int count;
    int error = opal_mca_select("pml", &selected, 1, &count);
    if (!error) {
        ompi_pml = *(const ompi_pml_t *) selected.module;
    }
    return error;
}

void ompi_pml_close(void)
{
    if (ompi_pml.close) {
        ompi_pml.close();
    }
    ompi_pml = (ompi_pml_t){0};
}
