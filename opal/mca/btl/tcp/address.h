/* Network addresses: which of ours may be used, and in what order to try a peer's. */
#pragma once

#include "opal/util/error.h"

#include <netinet/in.h>

enum { TCP_ADDRESS_LIMIT = 32, TCP_ADDRESS_TEXT = INET6_ADDRSTRLEN + 16 };

/* Plain data. An IPv4 address is held in its IPv6-mapped form, with 96 added to its prefix. */
typedef struct tcp_address {
    struct in6_addr host;
    uint16_t port;
    uint16_t prefix;
} tcp_address_t;

typedef struct tcp_addresses {
    uint32_t count;
    tcp_address_t items[TCP_ADDRESS_LIMIT];
} tcp_addresses_t;

typedef union tcp_socket_address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
} tcp_socket_address_t;

bool tcp_address_is_v4(const tcp_address_t *address);
bool tcp_address_is_loopback(const tcp_address_t *address);
socklen_t tcp_address_to_socket(const tcp_address_t *address, tcp_socket_address_t *socket);
void tcp_address_format(const tcp_address_t *address, char text[TCP_ADDRESS_TEXT]);

/* Whether a list of interface names and subnets, like "eth0,10.1.0.0/16", holds this address.
 * Fails if the list is malformed. */
int tcp_address_is_listed(const char *list, const char *interface, const tcp_address_t *address,
                          bool *listed);

/* This host's addresses on interfaces that are up, without ports. One of the lists may be given,
 * and the other is "". */
int tcp_addresses_find(const char *include, const char *exclude, tcp_addresses_t *found);

/* Puts the likeliest of a peer's addresses first, and drops those that would lead back to this
 * host although the peer is on another. */
void tcp_addresses_rank(tcp_addresses_t *theirs, const tcp_addresses_t *ours, bool same_host);
