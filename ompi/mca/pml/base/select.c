/* Selects the pml. */

#include "ompi/mca/pml/pml.h"
#include "opal/mca/mca.h"

ompi_pml_t ompi_pml;

int ompi_pml_open(void)
{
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
