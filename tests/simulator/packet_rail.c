/*
 * A rail like an RDMA NIC. Requests go as packets with 24-bit PSNs, and are sent again from the
 * oldest unfinished one after a loss. The responder goes by its expected PSN alone, and only
 * atomics reach its software. A channel knows nothing of its path's state, and works until its
 * fence ends.
 */
#include <string.h>

#include "tests/simulator/rail.h"

#define PSN_MASK 0xffffff

struct nic_token {
	uint32_t expected_psn, error;
};

static uint32_t psn_distance(uint32_t from, uint32_t to)
{
	return (to - from) & PSN_MASK;
}

static uint32_t packets_for(const struct channel *channel, uint32_t length)
{
	return MAX(howmany(length, channel->link->mtu), 1);
}

/* Packet @index of a request or an answer that begins at @whole->psn. */
static struct frame packet_of(const struct channel *channel, const struct frame *whole,
			      uint32_t index)
{
	uint32_t mtu = channel->link->mtu;
	struct frame packet = *whole;

	packet.psn = (whole->psn + index) & PSN_MASK;
	packet.offset += index * mtu;
	packet.length = MIN(whole->length - index * mtu, mtu);
	packet.last = index + 1 == packets_for(channel, whole->length);
	return packet;
}

static void open_channel(struct channel *channel)
{
	channel->nic.first_psn = PSN_MASK - between(0, 40);
}

static void start(struct channel *channel)
{
	channel->nic.expected_psn = channel->remote->nic.first_psn;
	channel->nic.start = channel->pair->log.executed;
}

static void post_work(struct channel *channel)
{
	struct frame whole;

	while (channel_issue(channel, UINT32_MAX, &whole)) {
		struct work *work = &channel->nic.work[channel->nic.work_count++];

		whole.psn = (channel->nic.first_psn + channel->nic.packet_count) & PSN_MASK;
		*work = (struct work){ whole, channel->nic.packet_count,
				       packets_for(channel, whole.length) };
		channel->nic.packet_count += work->count;
	}
}

static const struct work *work_with(const struct channel *channel, uint64_t packet)
{
	for (unsigned int i = 0; i < channel->nic.work_count; i++)
		if (packet < channel->nic.work[i].first + channel->nic.work[i].count)
			return &channel->nic.work[i];
	return NULL;
}

static bool transmit(struct channel *channel)
{
	const struct position *failure = &channel->pair->log.failure;
	const struct work *work;
	struct frame packet;
	struct event *event;

	post_work(channel);
	work = work_with(channel, channel->nic.next_packet);
	if (!work || world.now < channel->hold_until ||
	    (failure->error && work->whole.number >= failure->number))
		return false;
	if (operation_expects_answer(work->whole.operation)) {
		packet = work->whole;
		channel->nic.next_packet = work->first + work->count;
	} else {
		packet = packet_of(channel, &work->whole, channel->nic.next_packet++ - work->first);
	}
	event = channel_send(channel, &packet);
	if (!operation_is_atomic(packet.operation))
		event->process = NULL; /* a NIC works while its process is stopped */
	return true;
}

static void go_back(struct channel *channel)
{
	if (channel->nic.work_done < channel->nic.work_count)
		channel->nic.next_packet = channel->nic.work[channel->nic.work_done].first;
	channel_wake(channel);
}

static void retry(const struct event *event)
{
	event->channel->nic.retry_due = false;
	go_back(event->channel);
}

/* A retry before the network has changed would only be lost as well, so it waits for that. */
static void retry_later(struct channel *requester)
{
	if (requester->nic.retry_due)
		return;
	requester->nic.retry_due = true;
	postpone(&(struct event){
		.serial = UINT64_MAX,
		.happen = retry,
		.process = requester->pair->process,
		.channel = requester,
	});
}

static uint64_t execute_atomic(struct channel *channel, const struct frame *packet)
{
	struct cursor *cursor = &channel->pair->cursor;
	uint64_t value;

	/* An atomic carries its number, which tells the software how far the NIC has got. */
	cursor_resume(cursor, (struct position){ .number = packet->number });
	if (cursor_admit(cursor, packet->operation, packet->number, 0) == ADMIT_ANSWER_AGAIN)
		return channel_recall(channel, packet);
	value = model_execute(&channel->remote->pair->flow, packet);
	cursor_remember(cursor, value);
	cursor_finish(cursor);
	return value;
}

static void answer(struct channel *channel, const struct frame *request)
{
	struct flow *flow = &channel->remote->pair->flow;
	struct frame whole = *request;

	whole.kind = FRAME_ANSWER;
	if (operation_is_atomic(request->operation)) {
		whole.value = execute_atomic(channel, request);
	} else {
		model_execute(flow, request);
		whole.value = model_read(flow);
	}
	for (uint32_t i = 0; i < packets_for(channel, whole.length); i++) {
		struct frame packet = packet_of(channel, &whole, i);

		channel_send(channel, &packet);
	}
}

static void respond(struct channel *channel, const struct frame *packet)
{
	uint32_t ahead = psn_distance(channel->nic.expected_psn, packet->psn);
	bool answered = operation_expects_answer(packet->operation);

	if (ahead && ahead <= PSN_MASK / 2) {
		retry_later(channel->remote);
		return;
	}
	if (!ahead) {
		if (!channel_accepts(channel, packet, &channel->nic.error))
			return;
		note(SEEN_THROUGH_FENCE, channel->fencing);
		note(SEEN_PATH_OUTLIVED, !channel->link->sessions[channel->side].generation);
		channel->nic.expected_psn += answered ? packets_for(channel, packet->length) : 1;
		channel->nic.expected_psn &= PSN_MASK;
		if (!answered)
			model_execute(&channel->remote->pair->flow, packet);
	}
	if (answered)
		answer(channel, packet);
	else if (packet->last)
		channel_send(channel, &(struct frame){ .kind = FRAME_ACKNOWLEDGE,
						       .psn = (packet->psn + 1) & PSN_MASK });
}

/* Finishes the SENDs and WRITEs whose packets are all known to have arrived. */
static void finish_arrived(struct channel *channel)
{
	for (; channel->nic.work_done < channel->nic.work_count; channel->nic.work_done++) {
		const struct work *work = &channel->nic.work[channel->nic.work_done];

		if (operation_expects_answer(work->whole.operation) ||
		    work->first + work->count > channel->nic.arrived)
			return;
		EXPECT(log_acknowledge(&channel->pair->log, work->whole.number + 1), CONTRACT,
		       "%s: the log refuses a true acknowledgement", channel->pair->flow.name);
	}
}

/* Software hears of an answer only when all of it is there. */
static void take_answer(struct channel *channel, uint64_t index, const struct frame *packet)
{
	const struct work *work = &channel->nic.work[channel->nic.work_done];
	struct frame whole;
	uint64_t due;

	if (channel->nic.work_done == channel->nic.work_count)
		return;
	due = work->first + channel->nic.answer_packets;
	if (index > due)
		retry_later(channel);
	if (index != due || ++channel->nic.answer_packets < work->count)
		return;
	whole = work->whole;
	whole.value = packet->value;
	channel->nic.answer_packets = 0;
	channel->nic.work_done++;
	channel_place_answer(channel, &whole);
}

static void take_reply(struct channel *channel, const struct frame *packet)
{
	uint64_t index = psn_distance(channel->nic.first_psn, packet->psn);

	channel->nic.arrived = MAX(channel->nic.arrived, index);
	finish_arrived(channel);
	if (packet->kind == FRAME_ANSWER) {
		take_answer(channel, index, packet);
		finish_arrived(channel);
	} else if (packet->error) {
		log_fail(&channel->pair->log, packet->number, packet->error);
	} else if (packet->kind == FRAME_REFUSE) {
		channel_refused(channel, packet);
		go_back(channel);
	}
	pair_complete(channel->pair);
	channel_wake(channel);
}

static void receive(const struct event *event)
{
	struct channel *channel = event->channel;
	bool request = event->frame.kind == FRAME_REQUEST;
	struct channel *requester = request ? channel->remote : channel;

	if (channel->pair->process->killed)
		return;
	if (!link_carries(channel->path, !channel->side)) {
		if (!requester->fencing)
			link_retrying(channel->path, requester->side);
		if (channel->link->congested)
			postpone(event);
		else
			retry_later(requester);
	} else if (!channel_hears(channel)) {
		return;
	} else if (request) {
		respond(channel, &event->frame);
	} else if (channel_has_log(channel)) {
		take_reply(channel, &event->frame);
	}
}

static void make_token(const struct channel *channel, struct token *token)
{
	struct nic_token known = { channel->nic.expected_psn, channel->nic.error };

	memcpy(token->bytes, &known, sizeof(known));
}

static struct position locate(struct channel *channel, const struct token *token)
{
	struct position position = channel->nic.start;
	struct nic_token known;
	uint64_t arrived;

	memcpy(&known, token->bytes, sizeof(known));
	arrived = psn_distance(channel->nic.first_psn, known.expected_psn);
	note(SEEN_PSN_WRAP, known.expected_psn < channel->nic.first_psn);
	for (unsigned int i = 0; i < channel->nic.work_count; i++) {
		const struct work *work = &channel->nic.work[i];

		/* A READ or an atomic that was asked again says nothing new. */
		if (work->first >= arrived || work->whole.number < position.number)
			continue;
		if (arrived >= work->first + work->count)
			position = (struct position){ .number = work->whole.number + 1 };
		else if (operation_is_send(work->whole.operation))
			position.offset = 0;
		else
			position.offset += (arrived - work->first) * channel->link->mtu;
	}
	position.error = known.error;
	return position;
}

const struct rail packet_rail = {
	.longest_fence = 30 * MILLISECOND,
	.open = open_channel,
	.start = start,
	.transmit = transmit,
	.receive = receive,
	.make_token = make_token,
	.locate = locate,
};
