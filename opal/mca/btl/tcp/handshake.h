/* How a connection is made.
 *
 * A listener speaks first, with a greeting that tells the caller whether it has reached the right
 * process. Only then does the caller show the secret, which it learnt through PMIx, and give its
 * own name. A thread does the listening, so a caller never waits for the peer's program.
 */
#pragma once

#include "opal/mca/btl/tcp/address.h"
#include "opal/runtime/job.h"

/* Changes with the format of anything that is sent. */
#define TCP_MAGIC UINT64_C(0x01656e696c61704f)

typedef struct tcp_greeting {
    uint64_t magic, identity;
} tcp_greeting_t;

typedef struct tcp_hello {
    uint64_t magic, secret[2];
    opal_name_t name;
} tcp_hello_t;

/* What a process offers through PMIx. Unused addresses are left off its end. */
typedef struct tcp_card {
    uint64_t identity, secret[2];
    tcp_addresses_t addresses;
} tcp_card_t;

typedef struct tcp_ports {
    int first, count; /* `first` is zero for any port */
} tcp_ports_t;

/* Listens on one more address, and adds it to the card, with its port. */
int tcp_listen(tcp_card_t *card, const tcp_address_t *address, tcp_ports_t ports);

/* A connection whose caller has shown the secret, or -1. */
int tcp_take_accepted(opal_name_t *caller);

/* Tries the card's addresses in order, each a little after the last, and returns the first socket
 * that reaches its owner. Otherwise -1, and what became of each address. */
int tcp_dial(const tcp_card_t *card, int seconds, opal_reason_t *why);
