/* Runs the schedules of all ranks in one process, under the strictest reading of schedule.h.
 *
 * No send finishes before its receive is posted, and a round may not write what another of its
 * steps touches.
 */
#pragma once

#include "ompi/mca/coll/base/schedule.h"
#include "opal/util/alloc.h"
#include "test/coll/model.h"

typedef struct actor {
    member_t member;
    ompi_schedule_t schedule;
    char **spaces;
    size_t side_bytes[OMPI_SPACE_TEMPORARY];
    size_t first, end; /* the steps of its round, from the first unfinished one */
    bool *finished;    /* for each step */
    size_t unfinished;
    size_t bytes_sent, messages_sent;
    unsigned clock, next_clock; /* the longest chain of messages that leads here */
} actor_t;

typedef struct simulator {
    const model_t *model;
    uint32_t (*combine)(uint32_t left, uint32_t right);
    bool checks_overlap; /* which is quadratic in the size of a round */
    int actor_count;
    actor_t *actors;
    actor_t **ready;
    int ready_count;
} simulator_t;

static char *address_of(const simulator_t *simulator, const actor_t *actor, ompi_region_t region)
{
    size_t limit = region.space < OMPI_SPACE_TEMPORARY
                       ? actor->side_bytes[region.space]
                       : actor->schedule.temporary_bytes[region.space - OMPI_SPACE_TEMPORARY];
    CHECK_THAT(region.offset <= limit && region.bytes <= limit - region.offset,
               "%s: rank %d leaves space %d", model_label(simulator->model), actor->member.rank,
               region.space);
    return actor->spaces[region.space] + region.offset;
}

static ompi_region_t repeated(ompi_region_t region, size_t times, ptrdiff_t stride)
{
    return ompi_region_part(region, times * (size_t) stride, region.bytes);
}

static void run_copy(const simulator_t *simulator, const actor_t *actor, const ompi_step_t *step)
{
    CHECK_EQUAL(step->to.bytes, step->from.bytes);
    ompi_repeat_t repeat = step->repeat;
    address_of(simulator, actor, repeated(step->to, repeat.times - 1, repeat.to_stride));
    address_of(simulator, actor, repeated(step->from, repeat.times - 1, repeat.from_stride));
    char *to = address_of(simulator, actor, step->to);
    const char *from = address_of(simulator, actor, step->from);
    for (ptrdiff_t i = 0; i < (ptrdiff_t) repeat.times; i++) {
        memcpy(to + i * repeat.to_stride, from + i * repeat.from_stride, step->to.bytes);
    }
}

static void run_reduce(const simulator_t *simulator, const actor_t *actor, const ompi_step_t *step)
{
    CHECK(step->to.bytes == step->from.bytes && step->to.bytes == step->right.bytes);
    CHECK((step->to.offset | step->from.offset | step->right.offset | step->to.bytes) % 4 == 0);
    uint32_t *out = (void *) address_of(simulator, actor, step->to);
    const uint32_t *left = (void *) address_of(simulator, actor, step->from);
    const uint32_t *right = (void *) address_of(simulator, actor, step->right);
    for (size_t i = 0; i < step->to.bytes / sizeof(uint32_t); i++) {
        out[i] = simulator->combine(left[i], right[i]);
    }
}

/* With `may_coincide`, two regions that are exactly the same do not count. */
static bool overlap(const actor_t *actor, ompi_region_t a, ompi_region_t b, bool may_coincide)
{
    uintptr_t first = (uintptr_t) actor->spaces[a.space] + a.offset;
    uintptr_t second = (uintptr_t) actor->spaces[b.space] + b.offset;
    return a.bytes && b.bytes && first < second + b.bytes && second < first + a.bytes &&
           !(may_coincide && first == second);
}

static void check_overlap(const simulator_t *simulator, const actor_t *actor)
{
    const ompi_step_t *steps = actor->schedule.steps;
    for (size_t writer = actor->first; writer < actor->end; writer++) {
        ompi_region_t written = steps[writer].to;
        for (size_t other = actor->first; other < actor->end && written.bytes; other++) {
            bool reduces = steps[other].kind == OMPI_STEP_REDUCE, same = other == writer;
            bool clash = overlap(actor, written, steps[other].from, same && reduces) ||
                         (reduces && overlap(actor, written, steps[other].right, same)) ||
                         (!same && overlap(actor, written, steps[other].to, false));
            CHECK_THAT(!clash, "%s: steps %zu and %zu of rank %d race",
                       model_label(simulator->model), writer, other, actor->member.rank);
        }
    }
}

static actor_t *actor_at(const simulator_t *simulator, const actor_t *from, ompi_peer_t peer)
{
    const model_t *model = simulator->model;
    int group = peer.own_group ? from->member.group : model_other_group(model, from->member);
    CHECK(peer.rank >= 0 && peer.rank < model->sizes[group]);
    return &simulator->actors[(group ? model->sizes[0] : 0) + peer.rank];
}

static void finish_step(simulator_t *simulator, actor_t *actor, size_t at)
{
    actor->finished[at] = true;
    while (actor->first < actor->end && actor->finished[actor->first]) {
        actor->first++;
    }
    if (--actor->unfinished == 0) {
        simulator->ready[simulator->ready_count++] = actor;
    }
}

static void deliver(simulator_t *simulator, actor_t *sender, size_t send_at, actor_t *receiver,
                    size_t receive_at)
{
    ompi_region_t from = sender->schedule.steps[send_at].from;
    ompi_region_t to = receiver->schedule.steps[receive_at].to;
    CHECK_THAT(from.bytes == to.bytes, "%s: %zu bytes from rank %d meet room for %zu at rank %d",
               model_label(simulator->model), from.bytes, sender->member.rank, to.bytes,
               receiver->member.rank);
    memcpy(address_of(simulator, receiver, to), address_of(simulator, sender, from), to.bytes);
    sender->bytes_sent += to.bytes;
    sender->messages_sent++;
    if (receiver->next_clock <= sender->clock) {
        receiver->next_clock = sender->clock + 1;
    }
    finish_step(simulator, sender, send_at);
    finish_step(simulator, receiver, receive_at);
}

/* Pairs a message step with the first one that its peer has posted for it, if there is one. */
static void match(simulator_t *simulator, actor_t *actor, size_t at)
{
    const ompi_step_t *step = &actor->schedule.steps[at];
    bool sending = step->kind == OMPI_STEP_SEND;
    actor_t *peer = actor_at(simulator, actor, step->peer);
    for (size_t other = peer->first; other < peer->end; other++) {
        const ompi_step_t *candidate = &peer->schedule.steps[other];
        if (candidate->kind == (sending ? OMPI_STEP_RECEIVE : OMPI_STEP_SEND) &&
            candidate->peer.rank == actor->member.rank &&
            candidate->peer.own_group == step->peer.own_group && !peer->finished[other]) {
            if (sending) {
                deliver(simulator, actor, at, peer, other);
            } else {
                deliver(simulator, peer, other, actor, at);
            }
            return;
        }
    }
}

static void start_round(simulator_t *simulator, actor_t *actor)
{
    const ompi_step_t *steps = actor->schedule.steps;
    size_t first = actor->end ? actor->end + 1 : 0, end = first;
    actor->clock = actor->next_clock;
    if (first == actor->schedule.step_count) {
        return;
    }
    while (steps[end].kind != OMPI_STEP_WAIT) {
        end++;
    }
    actor->first = first;
    actor->end = end;
    actor->unfinished = end - first;
    if (simulator->checks_overlap) {
        check_overlap(simulator, actor);
    }
    for (size_t at = first; at < end; at++) {
        CHECK(steps[at].kind == OMPI_STEP_SEND || steps[at].to.space != OMPI_SPACE_SEND ||
              steps[at].to.bytes == 0);
        if (steps[at].kind == OMPI_STEP_COPY) {
            run_copy(simulator, actor, &steps[at]);
            finish_step(simulator, actor, at);
        } else if (steps[at].kind == OMPI_STEP_REDUCE) {
            run_reduce(simulator, actor, &steps[at]);
            finish_step(simulator, actor, at);
        } else if (!actor->finished[at]) {
            match(simulator, actor, at);
        }
    }
}

/* Runs every actor to its end. */
static void simulate(simulator_t *simulator)
{
    simulator->ready = (actor_t **) opal_alloc((size_t) simulator->actor_count, sizeof(actor_t *));
    for (int i = 0; i < simulator->actor_count; i++) {
        simulator->ready[simulator->ready_count++] = &simulator->actors[i];
    }
    while (simulator->ready_count) {
        start_round(simulator, simulator->ready[--simulator->ready_count]);
    }
    for (int i = 0; i < simulator->actor_count; i++) {
        CHECK_THAT(simulator->actors[i].unfinished == 0, "%s: rank %d waits for ever",
                   model_label(simulator->model), simulator->actors[i].member.rank);
    }
    free((void *) simulator->ready);
}
