/* Handing the log and the receives to the NIC. */
#include "providers/queues/requester.h"
#include "providers/rails/verbs/nic.h"

struct chain {
	struct ibv_send_wr requests[CHAIN];
	struct ibv_sge segments[CHAIN][MAX_SEGMENTS];
	unsigned int count;
	uint64_t last;
};

void post_failed(struct verbs_channel *channel)
{
	channel->unsure_of_sends = true;
	channel_fail(channel, CAUSE_CHANNEL_FAILED);
}

/* The last of each post is signaled, so that a queue that is done is known to be. */
static void post_chain(struct verbs_channel *channel, struct chain *chain)
{
	struct ibv_send_wr *refused;

	if (!chain->count)
		return;
	chain->requests[chain->count - 1].next = NULL;
	chain->requests[chain->count - 1].send_flags |= IBV_SEND_SIGNALED;
	chain->count = 0;
	channel->last_posted = chain->last;
	if (ibv_post_send(channel->lanes[channel->lane], chain->requests, &refused))
		post_failed(channel);
}

/* From @offset on. Empty segments are left out: to some NICs a length of 0 means 2 GiB. */
static enum lookup translate(struct verbs_channel *channel, const struct segment *segments,
			     unsigned int count, uint32_t offset, struct ibv_sge *list, int *used)
{
	enum lookup worst = KEY_FOUND;

	*used = 0;
	for (const struct segment *segment = segments; segment < segments + count; segment++) {
		uint32_t skipped = MIN(offset, segment->length);
		struct ibv_sge *piece = &list[*used];

		offset -= skipped;
		if (skipped == segment->length)
			continue;
		*piece = (struct ibv_sge){ segment->address + skipped, segment->length - skipped,
					   0 };
		worst = MAX(key_local(channel, segment->key, &piece->lkey), worst);
		++*used;
	}
	return worst;
}

static enum lookup describe_inline(struct verbs_channel *channel, const struct request *request,
				   uint32_t offset, struct ibv_send_wr *wr)
{
	const struct log *log = &channel->channel.endpoint->log;

	wr->sg_list[0] = (struct ibv_sge){ (uintptr_t)request->segments + offset,
					   request->length - offset, 0 };
	wr->num_sge = !!wr->sg_list->length;
	if (wr->sg_list->length <= channel->wiring.capacity.max_inline_data) {
		wr->send_flags |= IBV_SEND_INLINE;
		return KEY_FOUND;
	}
	if (!channel->log_mr)
		channel->log_mr = ibv_reg_mr(channel->wiring.pd, log->entries,
					     (log->mask + 1) * log->stride, 0);
	if (!channel->log_mr) {
		channel_fail(channel, CAUSE_RESOURCES);
		return KEY_AWAITED;
	}
	wr->sg_list->lkey = channel->log_mr->lkey;
	return KEY_FOUND;
}

/* Returns false if the request cannot go now. */
static bool describe(struct verbs_channel *channel, const struct request *request,
		     struct ibv_send_wr *wr)
{
	struct endpoint *endpoint = channel->channel.endpoint;
	struct log *log = &endpoint->log;
	uint32_t offset = log->next_offset;
	struct span granted;
	enum lookup lookup;

	wr->send_flags |= forced_signal(request);
	wr->send_flags |= request->flags & (REQUEST_FENCE | REQUEST_SIGNALED | REQUEST_SOLICITED);
	wr->opcode = request->operation;
	wr->imm_data = request->immediate;
	wr->wr.rdma.remote_addr = request->remote_address + offset;

	/* Some NICs report a bad segment as no more than a flush, which would be replayed for ever.
	 */
	if (!requester_payload(endpoint, &granted))
		return false;
	lookup = request->flags & REQUEST_INLINE ?
			 describe_inline(channel, request, offset, wr) :
			 translate(channel, request->segments, request->segment_count, offset,
				   wr->sg_list, &wr->num_sge);
	/* A remote key that is invalid goes out as 0, for the other NIC to refuse in its turn. */
	return lookup == KEY_FOUND &&
	       (operation_is_send(request->operation) || !request->length ||
		key_remote(channel, request->remote_key, &wr->wr.rdma.rkey) != KEY_AWAITED);
}

static void mark(struct verbs_channel *channel, struct request *request, struct ibv_send_wr *wr)
{
	if (channel->by_psn) {
		request->mark = channel->psn;
	} else if (request->operation == OPERATION_WRITE) {
		request->mark = channel->issued[OPERATION_WRITE];
		wr->opcode = IBV_WR_RDMA_WRITE_WITH_IMM;
		wr->imm_data = htobe32(request->mark);
	} else if (request->operation != OPERATION_READ) {
		request->mark = receives_used(channel);
	}
}

static enum lane lane_for(const struct verbs_channel *channel, enum operation operation)
{
	if (channel->by_psn || operation == OPERATION_READ)
		return channel->lane;
	return operation == OPERATION_WRITE ? LANE_STAMPS : LANE_MAIN;
}

static bool has_room(const struct verbs_channel *channel, bool in_flight, uint32_t packets)
{
	const struct log *log = &channel->channel.endpoint->log;

	if (!in_flight)
		return true;
	if (log->next - log->answered >= channel->wiring.capacity.max_send_wr)
		return false;
	return !channel->by_psn || psns_suffice(channel, packets);
}

/* Returns false if the request cannot go now. */
static bool add_to_chain(struct verbs_channel *channel, struct chain *chain,
			 struct request *request)
{
	struct log *log = &channel->channel.endpoint->log;
	uint32_t size = request->length - log->next_offset;
	uint32_t packets = packet_count(size, channel->mtu_shift);
	struct ibv_send_wr *wr = &chain->requests[chain->count];
	enum lane lane = lane_for(channel, request->operation);
	bool in_flight = chain->count || sends_in_flight(channel);

	/* There is no order between lanes, nor between the NIC and the responder's software. */
	if (log->answers_due || (in_flight && lane != channel->lane) ||
	    !has_room(channel, in_flight, packets))
		return false;
	*wr = (struct ibv_send_wr){
		.wr_id = work_id(channel, WORK_SEND, log->next),
		.next = wr + 1,
		.sg_list = chain->segments[chain->count],
	};
	if (!describe(channel, request, wr))
		return false;
	if (!wr->num_sge)
		wr->sg_list = NULL; /* irdma reads the first segment of any list */

	mark(channel, request, wr);
	channel->psn += packets;
	channel->channel.endpoint->traffic.by_nic[request->operation] += size;
	channel->lane = lane;
	receipt_keep(channel, wr, size);
	channel->issued[request->operation]++;
	chain->last = log->next;
	log_handed_over(log);
	if (++chain->count == CHAIN)
		post_chain(channel, chain);
	return true;
}

/* Whether the NIC takes requests just as the client posts them. */
static bool needs_no_translation(const struct verbs_channel *channel)
{
	return channel->by_psn && !channel->receipts && has_native_keys(channel) &&
	       channel->remote.native &&
	       channel->wiring.capacity.max_send_wr >=
		       channel->channel.endpoint->capacity.max_send_wr;
}

static void review_directness(struct verbs_channel *channel, bool held)
{
	struct endpoint *endpoint = channel->channel.endpoint;
	const struct log *log = &endpoint->log;

	channel_end_direct(channel);
	channel->direct = !held && channel->wiring.sending && !channel->fault &&
			  !channel->errored && !log->answers_due &&
			  log->answered >= channel->replay_end && log->limit == UINT64_MAX &&
			  !log->failure.error;
	if (channel->direct && needs_no_translation(channel)) {
		endpoint->direct = &channel->channel;
		endpoint->direct_size = (uint32_t)DIRECT_PACKETS << channel->mtu_shift;
	}
}

void verbs_push_sends(struct channel *base)
{
	struct verbs_channel *channel = verbs_channel_of(base);
	struct endpoint *endpoint = channel->channel.endpoint;
	struct log *log = &endpoint->log;
	bool held = false;
	struct chain chain;

	if (is_staged(channel) && channel->started) {
		staged_push(channel);
		return;
	}
	if (!channel->issuing || channel->fencing || channel->errored)
		return;
	chain.count = 0;
	chain.last = channel->last_posted;
	while (!held && !channel->fault && requester_next(endpoint)) {
		struct request *request = log_at(log, log->next);

		if (operation_is_atomic(request->operation))
			held = chain.count || sends_in_flight(channel) || !atomic_issue(channel);
		else
			held = !add_to_chain(channel, &chain, request);
	}
	post_chain(channel, &chain);

	review_directness(channel, held);
	/* The client need not be polling when that which holds the next request back is done. */
	feeds_set_impatient(channel, (held || log->failure.error || log->limit != UINT64_MAX) &&
					     sends_in_flight(channel));
}

bool post_empty_receive(struct verbs_channel *channel, enum lane lane, enum work_kind kind)
{
	struct ibv_recv_wr *refused, wr = { .wr_id = work_id(channel, kind, 0) };

	return !ibv_post_recv(channel->lanes[lane], &wr, &refused);
}

/* A receive with a bad key is no error until it is used, so the NIC gets it, with a key of 0. */
bool describe_receive(struct verbs_channel *channel, const struct receive *receive,
		      struct ibv_recv_wr *wr, struct ibv_sge *list)
{
	enum lookup lookup = KEY_FOUND;

	if (has_native_keys(channel) && none_is_empty(receive->segments, receive->segment_count)) {
		list = (struct ibv_sge *)receive->segments;
		wr->num_sge = receive->segment_count;
	} else {
		lookup = translate(channel, receive->segments, receive->segment_count, 0, list,
				   &wr->num_sge);
	}
	wr->sg_list = wr->num_sge ? list : NULL;
	return lookup != KEY_AWAITED;
}

void verbs_push_receives(struct channel *base)
{
	struct verbs_channel *channel = verbs_channel_of(base);
	const struct receive_queue *queue = &base->endpoint->receives;
	struct ibv_sge list[MAX_SEGMENTS];
	struct ibv_recv_wr *refused, wr = { .wr_id = work_id(channel, WORK_RECEIVE, 0) };

	/* Until it halts, the NIC would turn a message away, and the sender's client be told so. */
	while (channel->step < FENCE_FLUSH && !is_staged(channel) &&
	       channel->receives_pushed != queue->posted &&
	       describe_receive(channel, receive_queue_at(queue, channel->receives_pushed), &wr,
				list)) {
		if (ibv_post_recv(channel->lanes[LANE_MAIN], &wr, &refused)) {
			channel_fail(channel, CAUSE_CHANNEL_FAILED);
			return;
		}
		channel->receives_pushed++;
	}
}
