/* Partitioned communication. `side->count` is the number of items in one partition. */
#pragma once

#include "ompi/p2p/p2p.h"

int ompi_partitioned_prepare_send(const ompi_p2p_t *side, int partitions, ompi_request_t **request);
int ompi_partitioned_prepare_receive(const ompi_p2p_t *side, int partitions,
                                     ompi_request_t **request);

/* These check the request and the partitions. The range includes `high`. */
int ompi_partitioned_ready(int low, int high, ompi_request_t *request);
int ompi_partitioned_ready_list(int length, const int *partitions, ompi_request_t *request);

/* `request` may be NULL. */
int ompi_partitioned_arrived(ompi_request_t *request, int partition, int *flag);
