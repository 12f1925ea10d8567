/* How a connection is made.
 *
 * A listener speaks first, with a greeting that tells the caller whether it has reached the right
 * process. Only then does the caller show the secret, which it learnt through PMIx, and give its
 * own name, and the listener gives its verdict. A thread does the listening, so a caller never
 * waits for the peer's program.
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

/* Two processes may call each other at once. Sending on one connection each would cost every
 * message a separate acknowledgement, so both are to use the one that the lower name made. */
typedef enum tcp_verdict {
    TCP_VERDICT_WELCOME = 'W',
    TCP_VERDICT_CROSSED = 'X', /* the listener reads this connection too, but prefers its own */
} tcp_verdict_t;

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

/* Say this before looking for a connection from `peer` and then calling it. */
void tcp_intend_to_dial(opal_name_t peer);

/* A connection whose caller has shown the secret, or -1. */
int tcp_take_accepted(opal_name_t *caller);

/* Tries the card's addresses in order, each a little after the last, and returns the first socket
 * that reaches its owner. Otherwise -1, and what became of each address. */
int tcp_dial(const tcp_card_t *card, int seconds, tcp_verdict_t *verdict, opal_reason_t *why);
