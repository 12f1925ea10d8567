/* Dynamic processes: spawning, ports, and published names. Functions are the MPI calls of their
 * names unless they say otherwise. */
#pragma once

#include "ompi/communicator/communicator.h"

/* What MPI_Comm_get_parent gives: NULL without parents, and once the user has freed it. */
extern ompi_comm_t *ompi_comm_parent;

/* For MPI_Init in a spawned job, once MPI_COMM_WORLD exists: connects to the parents. */
int ompi_dynamic_open(void);

/* `commands` and the arrays after it matter only at the root; `arguments` may be NULL. */
int ompi_comm_spawn(int count, const char *const *commands, char **const *arguments,
                    const int *maxprocs, ompi_info_t *const *infos, int root, ompi_comm_t *comm,
                    ompi_comm_t **intercomm, int *error_codes);

int ompi_open_port(char *port_name);
int ompi_close_port(const char *port_name);
int ompi_comm_accept(const char *port_name, const ompi_info_t *info, int root, ompi_comm_t *comm,
                     ompi_comm_t **intercomm);
int ompi_comm_connect(const char *port_name, const ompi_info_t *info, int root, ompi_comm_t *comm,
                      ompi_comm_t **intercomm);
int ompi_comm_join(int descriptor, ompi_comm_t **intercomm);
int ompi_comm_disconnect(ompi_comm_t **comm);

int ompi_publish_name(const char *service_name, const char *port_name);
int ompi_unpublish_name(const char *service_name, const char *port_name);
int ompi_lookup_name(const char *service_name, char *port_name);
