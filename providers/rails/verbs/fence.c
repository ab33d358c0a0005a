/*
 * Fencing a NIC's queue pair. The move to ERR only starts it: a packet may still be in the
 * responder's hands. It ends when both queues have flushed, and only then are the counters read.
 * Successes that come before the flushes are the client's.
 */
#include <sched.h>
#include <string.h>

#include "common/clock.h"
#include "providers/queues/relay.h"
#include "providers/rails/verbs/nic.h"

/* A NIC that has not flushed by then is taken for gone, and its position for unknown. */
#define FENCE_TIME (2 * SECOND)

_Static_assert(sizeof(struct tally) <= OPAQUE_SIZE, "it travels in a token");

static bool move_to_error(struct ibv_qp *qp)
{
	return !ibv_modify_qp(qp, &(struct ibv_qp_attr){ .qp_state = IBV_QPS_ERR }, IBV_QP_STATE);
}

/* The marker is posted in ERR, where nothing can use it. rxe flushes it only on a second move. */
static bool begin(struct verbs_channel *channel)
{
	bool begun = !channel->nic->unresponsive;

	for (int lane = 0; lane < LANE_COUNT && channel->lanes[lane]; lane++) {
		begun &= move_to_error(channel->lanes[lane]) &&
			 post_empty_receive(channel, lane, WORK_MARKER);
		channel->markers_due++;
		move_to_error(channel->lanes[lane]);
	}
	return begun;
}

bool tally_update(struct verbs_channel *channel)
{
	const struct position *cursor = &channel->channel.endpoint->cursor.position;
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr now;

	channel->tally.next_atomic = cursor->number;
	channel->tally.error = cursor->error;
	if (!channel->by_psn)
		return true;
	if (ibv_query_qp(channel->lanes[LANE_MAIN], &now, IBV_QP_RQ_PSN, &init))
		return false;
	channel->tally.psn = now.rq_psn;
	return true;
}

static void check(struct verbs_channel *channel)
{
	bool flushed;

	feeds_drain(channel);
	flushed = channel->fence_deadline && !channel->markers_due &&
		  (!sends_in_flight(channel) || channel->unsure_of_sends);
	if (!flushed && !channel->nic->unresponsive && clock_now() < channel->fence_deadline)
		return;
	/* The other channels of such a NIC must not each wait as long again. */
	if (!flushed && channel->fence_deadline) {
		channel->nic->unresponsive = true;
		rail_review_soon(channel->rail);
	}
	channel->tally.known = tally_update(channel) && flushed;
	channel->fenced = true;
	relay_interrupt(channel->channel.endpoint);
	domain_flush(channel->domain);
	if (is_staged(channel))
		framer_fence(&channel->framer, &channel->token);
	else
		memcpy(channel->token.bytes, &channel->tally, sizeof(channel->tally));
	channel->channel.endpoint->wants_receives = false;
	timer_cancel(channel->rail->rail.loop, &channel->resend);
	feeds_set_impatient(channel, false);
	feeds_activate(channel, false);
}

bool verbs_fence_channel(struct channel *base, struct token *token, bool wait)
{
	struct verbs_channel *channel = verbs_channel_of(base);
	struct loop *loop = channel->rail->rail.loop;

	if (loop_abandoned(loop))
		return true; /* the queue pair is the parent's */
	if (!channel->fencing) {
		channel->fencing = true;
		channel_set_direct(channel, false);
		channel->fence_deadline = begin(channel) ? clock_now() + FENCE_TIME : 0;
		timer_set(loop, &channel->resend, channel->fence_deadline ?: clock_now());
		feeds_set_impatient(channel, true);
	}
	if (!channel->fenced)
		check(channel);
	while (wait && !channel->fenced) {
		sched_yield();
		check(channel);
	}
	channel->fence_due = !channel->fenced;
	memcpy(token->bytes, channel->token.bytes, sizeof(token->bytes));
	return channel->fenced;
}

bool tally_locate(const struct verbs_channel *channel, const struct tally *tally,
		  struct position *position)
{
	const struct log *log = &channel->channel.endpoint->log;

	if (channel->by_psn)
		return locate_by_psn(log, tally, channel->psn, channel->mtu_shift, position);
	return locate_by_count(log, tally, position);
}

bool verbs_locate(struct channel *base, const struct token *token, struct position *position)
{
	struct verbs_channel *channel = verbs_channel_of(base);
	const struct log *log = &base->endpoint->log;
	struct tally tally;

	if (is_staged(channel))
		return framer_locate(base, token, position);
	/* A responder stops at the request that it refuses, whatever it has counted. */
	if (channel->refused != NOTHING) {
		*position = log->executed;
		return true;
	}
	memcpy(&tally, token->bytes, sizeof(tally));
	return tally_locate(channel, &tally, position);
}
