/*
 * A rail like verbs: software over a NIC (nic.c) that does the responder's work. It calls the log
 * and locate.c as providers/rails/verbs does, in PSN mode or in count mode.
 */
#include <string.h>

#include "failover/locate.h"
#include "tests/simulator/rail.h"

static unsigned int mtu_shift(const struct channel *channel)
{
	return __builtin_ctz(channel->link->mtu);
}

static void completed(struct channel *channel, uint64_t number, uint32_t error)
{
	struct log *log = &channel->pair->log;

	if (!error) {
		log_finished(log, number);
	} else {
		if (number > log->answered)
			log_finished(log, number - 1);
		channel->driver.refused = true;
		log_fail(log, number, error);
	}
	pair_complete(channel->pair);
}

static void receive_failed(const struct event *event)
{
	struct channel *channel = event->channel;

	cursor_fail(&channel->pair->cursor, channel->nic.receive_error);
	pair_leave(channel->pair);
}

static void open_channel(struct channel *channel)
{
	channel->nic.first_psn = channel->driver.psn = PSN_MASK - between(0, 40);
	channel->nic.completed = completed;
	channel->nic.receive_failed = receive_failed;
}

static void start(struct channel *channel)
{
	for (int lane = 0; lane < LANE_COUNT; lane++)
		channel->nic.lanes[lane].expected_psn = channel->remote->nic.first_psn;
}

static void resume(struct channel *channel)
{
	log_restart_send(&channel->pair->log);
}

static enum lane_number lane_for(const struct channel *channel, enum operation operation)
{
	if (!channel->link->counted || operation == OPERATION_READ)
		return channel->driver.lane;
	return operation == OPERATION_WRITE ? LANE_STAMPS : LANE_MAIN;
}

/* Returns false if the request cannot go now. */
static bool hand_over(struct channel *channel, struct request *request)
{
	struct driver *driver = &channel->driver;
	struct log *log = &channel->pair->log;
	struct frame whole = {
		.kind = FRAME_REQUEST,
		.operation = request->operation,
		.number = log->next,
		.offset = log->next_offset,
		.length = request->length - log->next_offset,
		.last = true,
		.lane = lane_for(channel, request->operation),
		.tentative = channel->link->counted,
	};

	if (log->answers_due)
		return false;
	if (nic_busy(&channel->nic) && whole.lane != driver->lane) {
		note(SEEN_LANE_CHANGE, true);
		return false;
	}
	if (!channel->link->counted) {
		request->mark = driver->psn;
		driver->psn += packet_count(whole.length, mtu_shift(channel));
	} else if (request->operation == OPERATION_WRITE) {
		request->mark = driver->stamps_sent++;
	} else if (request->operation != OPERATION_READ) {
		request->mark = driver->receives_used++;
	}
	if (request->operation != OPERATION_READ)
		driver->effects_end = log->next + 1;
	driver->lane = whole.lane;
	nic_post(channel, &whole);
	log_handed_over(log);
	return true;
}

static void push_log(struct channel *channel)
{
	struct log *log = &channel->pair->log;
	bool held = !channel_has_log(channel) || channel->fencing || channel->nic.halted ||
		    channel->fault;

	while (!held && log_next(log)) {
		struct request *request = log_at(log, log->next);

		if (operation_is_atomic(request->operation))
			held = nic_busy(&channel->nic) || !atomic_issue(channel);
		else
			held = !hand_over(channel, request);
	}
}

static bool transmit(struct channel *channel)
{
	push_log(channel);
	return nic_transmit(channel);
}

static void make_token(const struct channel *channel, struct token *token)
{
	const struct position *cursor = &channel->pair->cursor.position;
	const struct lane *lanes = channel->nic.lanes;
	struct tally tally = {
		.next_atomic = cursor->number,
		.error = cursor->error ?: channel->nic.receive_error,
		.known = !channel->vanished,
	};

	if (tally.known) {
		tally.psn = channel->link->counted ? 0 : lanes[LANE_MAIN].expected_psn;
		tally.receives = lanes[LANE_MAIN].received;
		tally.stamps = lanes[LANE_STAMPS].received;
	}
	memcpy(token->bytes, &tally, sizeof(tally));
}

static bool locate(struct channel *channel, const struct token *token, struct position *position)
{
	const struct log *log = &channel->pair->log;
	bool counted = channel->link->counted, known, in_doubt;
	struct tally tally;

	if (channel->driver.refused) {
		*position = log->executed;
		return true;
	}
	memcpy(&tally, token->bytes, sizeof(tally));
	known = counted ? locate_by_count(log, &tally, position) :
			  locate_by_psn(log, &tally, channel->driver.psn, mtu_shift(channel),
					position);

	in_doubt = !tally.known && channel->driver.effects_end > log->executed.number;
	EXPECT(known || in_doubt, LIVENESS, "%s gives up though nothing is in doubt",
	       channel->pair->flow.name);
	EXPECT(!known || !in_doubt, EXACTLY_ONCE, "%s carries on though a request is in doubt",
	       channel->pair->flow.name);
	note(SEEN_VANISHED_SURVIVED, known && !tally.known && log_replays(log));
	if (known && tally.known) {
		note(counted ? SEEN_LOCATED_BY_COUNT : SEEN_LOCATED_BY_PSN,
		     position->number > log->executed.number && nic_busy(&channel->nic));
		note(SEEN_PSN_WRAP, !counted && tally.psn < channel->nic.first_psn);
	}
	return known;
}

const struct rail packet_rail = {
	.longest_fence = 30 * MILLISECOND,
	.longest_wiring = 30 * MILLISECOND,
	.open = open_channel,
	.start = start,
	.resume = resume,
	.transmit = transmit,
	.receive = nic_receive,
	.make_token = make_token,
	.locate = locate,
};
