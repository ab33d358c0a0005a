/*
 * Data that hangs while probes pass. A NIC retransmits for seconds, or for ever, and says nothing
 * meanwhile. So a requester that has had no completion for a while asks the responder how far it
 * is. It is a fault if that does not change, unless the responder is out of receives.
 */
#include <string.h>

#include "common/clock.h"
#include "providers/queues/requester.h"
#include "providers/rails/verbs/srq.h"

#define QUIET_TIME (100 * MILLISECOND)
#define STUCK_TIME (250 * MILLISECOND)

void stall_watch(struct verbs_channel *channel, uint64_t now)
{
	if (!channel->issuing || channel->fencing)
		return;
	if (channel->watched_reaped != channel->last_reaped && channel->last_reaped != NOTHING)
		channel->channel.endpoint->stalls = 0;
	if (channel->watched_reaped != channel->last_reaped || !sends_in_flight(channel))
		channel->quiet_since = NEVER;
	channel->watched_reaped = channel->last_reaped;
	if (!sends_in_flight(channel))
		return;
	channel->quiet_since = MIN(channel->quiet_since, now);
	if (now - channel->quiet_since >= QUIET_TIME)
		channel_send(channel, &(struct datagram){ .kind = DATAGRAM_TALLY_QUERY });
}

static bool has_receives(const struct verbs_channel *channel)
{
	if (is_staged(channel))
		return channel->receives_pushed != channel->bounced;
	if (channel->srq)
		return srq_has_receives(channel);
	return receive_queue_head(&channel->channel.endpoint->receives);
}

void stall_queried(struct verbs_channel *channel)
{
	struct datagram reply = { .kind = DATAGRAM_TALLY };

	feeds_drain(channel);
	tally_update(channel);
	if (channel->by_psn && !qp_read_psn(channel->lanes[LANE_MAIN], &channel->tally.psn))
		return;
	reply.report.tally = channel->tally;
	reply.report.tally.known = true;
	reply.report.has_receives = has_receives(channel);
	reply.report.rnr_timer = channel->wiring.attributes.min_rnr_timer;
	channel_send(channel, &reply);
}

static bool next_uses_receive(const struct verbs_channel *channel, const struct tally *tally)
{
	const struct log *log = &channel->channel.endpoint->log;
	struct position position;

	if (is_staged(channel))
		return true;
	if (!tally_locate(channel, tally, &position))
		return false;
	/* Counts do not show a READ, so look past any. */
	while (position.number < log->next &&
	       log_at(log, position.number)->operation == OPERATION_READ)
		position.number++;
	return position.number < log->next &&
	       operation_uses_receive(log_at(log, position.number)->operation);
}

static uint64_t allowance(const struct verbs_channel *channel)
{
	const struct endpoint *endpoint = channel->channel.endpoint;
	const struct request *oldest = log_at(&endpoint->log, endpoint->log.answered);
	uint64_t time = STUCK_TIME;

	if (!is_staged(channel) && (!channel->by_psn || oldest->operation == OPERATION_READ))
		time += longest_transfer(oldest->length);
	/* A SEND starts over on each path, so wrong suspicions must not go on for ever. */
	return time << MIN(endpoint->stalls, MOST_DOUBLINGS);
}

void stall_reported(struct verbs_channel *channel, const struct datagram *datagram)
{
	struct endpoint *endpoint = channel->channel.endpoint;
	const struct tally *tally = &datagram->report.tally;
	bool moved = memcmp(tally, &channel->last_report, sizeof(*tally)) != 0;
	bool first = channel->reported_for != channel->last_reaped || !channel->last_report.known;
	uint64_t now = clock_now(), rnr_wait;
	feeds_drain(channel);
	if (!channel->issuing || !sends_in_flight(channel) ||
	    channel->watched_reaped != channel->last_reaped)
		return;
	channel->last_report = *tally;
	channel->reported_for = channel->last_reaped;
	/* Until now the responder's software may have been stopped, and its NIC out of buffers. */
	if (first && (channel->remote.shared || is_staged(channel)))
		channel->quiet_since = MAX(channel->quiet_since, now - QUIET_TIME);

	/* Even if there is a receive now, the NIC may be sitting out an earlier refusal. */
	rnr_wait = next_uses_receive(channel, tally) ? rnr_delay(datagram->report.rnr_timer) : 0;
	if ((rnr_wait && !datagram->report.has_receives) || (moved && !first)) {
		channel->quiet_since = now;
		endpoint->log.progress++;
	} else if (!first &&
		   now - MIN(channel->quiet_since, now) >= allowance(channel) + rnr_wait) {
		endpoint->stalls++;
		channel_fail(channel, CAUSE_DATA_STUCK);
	}
}
