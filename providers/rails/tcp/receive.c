/*
 * The data lane, inbound. The socket is always read: what cannot be used is dropped, so one queue
 * pair never holds up another. Bulk payload goes from the socket straight to its place; the rest
 * passes through the rail's scratch buffer, and a path keeps no more than part of a header.
 */
#include <errno.h>
#include <string.h>

#include "common/clock.h"
#include "providers/queues/requester.h"
#include "providers/queues/responder.h"
#include "providers/rails/tcp/tcp.h"

/* How far to read past what is known to be coming: too far, and bulk payload gets copied. */
#define READ_AHEAD (16 * KIB)
#define READ_AHEAD_OF_BULK 512
#define WORTH_READING_IN_PLACE (8 * KIB)

static void tell_position(struct tcp_channel *channel)
{
	channel->position_due = true;
	tcp_schedule(channel);
}

/* Returns whether its payload is wanted. */
static bool begin_request(struct tcp_channel *channel, const struct frame *frame)
{
	enum reception reception =
		responder_begin(channel->channel.endpoint, &frame->request, frame->size);

	/* The target of a one-sided request need not be polling. */
	if (!operation_is_send(frame->request.operation) &&
	    frame->request.operation != OPERATION_WRITE_IMMEDIATE)
		loop_want_watcher(channel->loop);

	if (reception == RECEPTION_NOT_READY)
		channel->not_ready_due = true;
	if (reception == RECEPTION_NOT_READY || reception == RECEPTION_DONE)
		tell_position(channel);
	return reception == RECEPTION_PAYLOAD;
}

static bool begin_answer(struct tcp_channel *channel, const struct frame *frame)
{
	struct endpoint *endpoint = channel->channel.endpoint;
	const struct position *start = &frame->position;
	struct target nothing;

	if (!log_expect_answer(&endpoint->log, start->number, start->offset))
		return false; /* the requester has failed, and expects no more */
	if (start->error)
		log_fail(&endpoint->log, start->number, start->error);
	requester_complete(endpoint);
	if (!frame->size && requester_answer_target(endpoint, 0, &nothing)) {
		requester_answer_placed(endpoint, 0);
		tcp_schedule(channel);
	}
	return true;
}

/* Returns false if it cannot be true. */
static bool take_position(struct tcp_channel *channel, const struct frame *frame)
{
	struct endpoint *endpoint = channel->channel.endpoint;
	const struct position *position = &frame->position;

	if (frame->type == FRAME_NOT_READY && !position->error) {
		if (!log_rewind(&endpoint->log, *position))
			return false;
		timer_set(channel->loop, &channel->rnr_timer,
			  clock_now() + requester_not_ready(endpoint, frame->rnr_timer));
		return true;
	}
	if (!log_acknowledge(&endpoint->log, position->number))
		return false;
	if (position->error)
		log_fail(&endpoint->log, position->number, position->error);
	requester_complete(endpoint);
	return true;
}

static bool begin_frame(struct tcp_path *path)
{
	const struct frame *frame = &path->frame;
	struct tcp_channel *channel = table_find(&path->channels, frame->channel);
	bool wanted = false;

	if (frame->size > MAX_FRAME_PAYLOAD || frame->type > FRAME_NOT_READY)
		return false;
	path->payload_left = frame->size;
	path->recipient = NULL;
	if (!channel || !channel->started)
		return true; /* of an epoch that is over */

	if (frame->type == FRAME_REQUEST)
		wanted = begin_request(channel, frame);
	else if (frame->type == FRAME_ANSWER && channel->issuing)
		wanted = begin_answer(channel, frame);
	else if (!channel->issuing || !take_position(channel, frame))
		return false;
	path->recipient = wanted ? channel : NULL;
	return true;
}

/* Returns false if the rest of the payload is to be dropped. */
static bool find_target(struct tcp_path *path, struct target *target)
{
	struct tcp_channel *channel = path->recipient;

	if (!channel)
		return false;
	if (path->frame.type == FRAME_ANSWER) {
		if (requester_answer_target(channel->channel.endpoint, path->payload_left, target))
			return true;
	} else {
		if (responder_target(channel->channel.endpoint, path->payload_left, target))
			return true;
		tell_position(channel);
	}
	path->recipient = NULL;
	return false;
}

static void placed(struct tcp_path *path, uint32_t size)
{
	struct tcp_channel *channel = path->recipient;
	struct endpoint *endpoint = channel->channel.endpoint;

	path->payload_left -= size;
	if (path->frame.type == FRAME_ANSWER) {
		requester_answer_placed(endpoint, size);
		if (!endpoint->log.answer_offset)
			tcp_schedule(channel); /* a FENCE or another READ may have waited for it */
	} else {
		responder_placed(endpoint, size);
		if (!endpoint->cursor.position.offset || endpoint->cursor.position.error)
			tell_position(channel);
	}
}

/* Returns how much it used; 0 if it needs more first. */
static size_t take_payload(struct tcp_path *path, const uint8_t *bytes, size_t size)
{
	struct target target;

	if (find_target(path, &target)) {
		size = target_fill(&target, bytes, size);
		if (size)
			placed(path, size);
	} else {
		size = MIN(size, path->payload_left);
		path->payload_left -= size;
	}
	return size;
}

static bool parse(struct tcp_path *path, const uint8_t *bytes, size_t size)
{
	while (size) {
		size_t used = 0;

		if (path->payload_left) {
			used = take_payload(path, bytes, size);
		} else if (size >= sizeof(path->frame)) {
			used = sizeof(path->frame);
			memcpy(&path->frame, bytes, used);
			if (!begin_frame(path))
				return false;
		}
		if (!used)
			break;
		bytes += used;
		size -= used;
	}
	memcpy(path->carried, bytes, size);
	path->carried_size = size;
	return true;
}

/* The region is registered but no longer mapped. */
static void fault(struct tcp_path *path)
{
	struct endpoint *endpoint = path->recipient->channel.endpoint;

	if (path->frame.type == FRAME_ANSWER) {
		log_fail(&endpoint->log, endpoint->log.answered, IBV_WC_LOC_PROT_ERR);
		requester_complete(endpoint);
	} else {
		responder_faulted(endpoint);
		tell_position(path->recipient);
		path->recipient = NULL;
	}
}

bool tcp_receive(struct tcp_path *path)
{
	uint8_t *scratch = tcp_rail_of(path)->scratch;
	size_t carried = path->carried_size, in_place = 0, ahead;
	struct iovec pieces[MAX_SEGMENTS + 1];
	struct msghdr message = { .msg_iov = pieces };
	struct target target;
	ssize_t got;

	if (path->closed || path->broken == CAUSE_PROTOCOL)
		return false;
	if (!carried && path->payload_left >= WORTH_READING_IN_PLACE &&
	    find_target(path, &target) && !target.ordered) {
		in_place = target.span.size;
		message.msg_iovlen = target.span.count;
		memcpy(pieces, target.span.pieces, target.span.count * sizeof(*pieces));
		ahead = READ_AHEAD_OF_BULK;
	} else {
		ahead = MIN(path->payload_left + READ_AHEAD, SCRATCH_SIZE - carried);
	}
	pieces[message.msg_iovlen++] = (struct iovec){ scratch + carried, ahead };

	got = recvmsg(path->lanes[LANE_DATA].fd, &message, 0);
	if (got < 0 && errno == EFAULT && in_place) {
		fault(path);
		return true;
	}
	if (got <= 0) {
		if (!got || errno != EAGAIN)
			tcp_break_path(path, CAUSE_CLOSED);
		return false;
	}

	if (in_place)
		placed(path, MIN((size_t)got, in_place));
	memcpy(scratch, path->carried, carried);
	if (!parse(path, scratch, carried + got - MIN((size_t)got, in_place))) {
		path->broken = CAUSE_PROTOCOL;
		tcp_break_path(path, CAUSE_PROTOCOL);
		return false;
	}
	return (size_t)got == in_place + ahead;
}
