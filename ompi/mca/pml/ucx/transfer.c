/* The ends of a transfer's life. */
#include "ompi/mca/pml/ucx/transfer.h"

opal_pool_t ucx_transfers = {.item_size = sizeof(ucx_transfer_t)};

void ucx_transfer_destroy(ompi_object_t *object)
{
    ucx_transfer_t *transfer = (ucx_transfer_t *) object;
    ompi_release(transfer->envelope.comm);
    opal_pool_put(&ucx_transfers, transfer);
}

int ucx_transfer_abandon(ucx_transfer_t *transfer, int error)
{
    ucx_transfer_end(transfer, error);
    ompi_release(transfer);
    return error;
}
