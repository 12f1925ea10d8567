/* Finds a working way to a peer among its addresses. */
#include "opal/mca/btl/tcp/handshake.h"

#include "opal/util/clock.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* An address that stays silent delays the next one by this much, and no more. */
enum { HEAD_START = 100 * OPAL_MILLISECOND };

struct attempt {
    const char *outcome; /* NULL while it is under way */
    size_t received;
    struct {
        tcp_greeting_t greeting;
        char verdict;
    } heard;
};

struct race {
    const tcp_card_t *card;
    uint32_t started, running;
    bool has_answered; /* only one may, since the peer takes each hello for a connection */
    struct pollfd sockets[TCP_ADDRESS_LIMIT];
    struct attempt attempts[TCP_ADDRESS_LIMIT];
};

static void give_up(struct race *race, uint32_t at, const char *outcome)
{
    close(race->sockets[at].fd);
    race->sockets[at].fd = -1;
    race->attempts[at].outcome = outcome;
    race->running--;
}

static void start_next(struct race *race)
{
    uint32_t at = race->started++;
    tcp_socket_address_t name;
    socklen_t length = tcp_address_to_socket(&race->card->addresses.items[at], &name);
    int descriptor = socket(name.any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    race->sockets[at] = (struct pollfd){.fd = descriptor, .events = POLLIN};
    race->running++;
    if (descriptor < 0 || (connect(descriptor, &name.any, length) != 0 && errno != EINPROGRESS)) {
        give_up(race, at, strerror(errno));
    }
}

static void answer_greeting(struct race *race, uint32_t at)
{
    const tcp_greeting_t *greeting = &race->attempts[at].heard.greeting;
    tcp_hello_t hello = {.magic = TCP_MAGIC, .name = opal_job()->self};
    memcpy(hello.secret, race->card->secret, sizeof hello.secret);
    if (greeting->magic != TCP_MAGIC || greeting->identity != race->card->identity) {
        give_up(race, at, "another program answers there");
    } else if (race->has_answered) {
        give_up(race, at, "another address was faster");
    } else if (send(race->sockets[at].fd, &hello, sizeof hello, MSG_NOSIGNAL) != sizeof hello) {
        give_up(race, at, strerror(errno));
    } else {
        race->has_answered = true;
    }
}

/* Reads the greeting, and after our answer the verdict. True once that has come. */
static bool hear(struct race *race, uint32_t at)
{
    struct attempt *attempt = &race->attempts[at];
    size_t wanted = opal_max_size(sizeof(tcp_greeting_t), attempt->received + 1);
    ssize_t got = recv(race->sockets[at].fd, (char *) &attempt->heard + attempt->received,
                       wanted - attempt->received, 0);
    if (got <= 0) {
        if (got == 0 || errno != EAGAIN) {
            give_up(race, at, got == 0 ? "it hung up" : strerror(errno));
        }
        return false;
    }
    attempt->received += (size_t) got;
    if (attempt->received == sizeof(tcp_greeting_t)) {
        answer_greeting(race, at);
    }
    return attempt->received > sizeof(tcp_greeting_t);
}

/* The winner's place, or -1. */
static int run_race(struct race *race, uint64_t deadline)
{
    uint32_t count = race->card->addresses.count;
    uint64_t next_start = 0;
    for (uint64_t now = opal_now(); now < deadline && (race->running || race->started < count);
         now = opal_now()) {
        if (race->started < count && (now >= next_start || !race->running)) {
            start_next(race);
            next_start = now + HEAD_START;
            continue;
        }
        uint64_t until = race->started < count ? next_start : deadline;
        int ready =
            poll(race->sockets, race->started, (int) ((until - now) / OPAL_MILLISECOND) + 1);
        for (uint32_t at = 0; ready > 0 && at < race->started; at++) {
            if (race->sockets[at].revents && hear(race, at)) {
                return (int) at;
            }
        }
    }
    return -1;
}

static void explain(const struct race *race, opal_reason_t *why)
{
    opal_decline(why, "%s", race->started ? "" : "none of its addresses leads away from this host");
    for (uint32_t at = 0; at < race->started; at++) {
        char address[TCP_ADDRESS_TEXT];
        tcp_address_format(&race->card->addresses.items[at], address);
        opal_decline(why, "%s%s%s (%s)", why->text, at ? ", " : "", address,
                     race->attempts[at].outcome);
    }
}

int tcp_dial(const tcp_card_t *card, int seconds, tcp_verdict_t *verdict, opal_reason_t *why)
{
    struct race race = {.card = card};
    int winner = run_race(&race, opal_now() + (uint64_t) seconds * OPAL_SECOND);
    for (uint32_t at = 0; at < race.started; at++) {
        if ((int) at != winner && !race.attempts[at].outcome) {
            give_up(&race, at, "no answer in time");
        }
    }
    if (winner < 0) {
        explain(&race, why);
        return -1;
    }
    *verdict = (tcp_verdict_t) race.attempts[winner].heard.verdict;
    return race.sockets[winner].fd;
}
