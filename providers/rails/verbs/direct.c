/* The direct path for what is logged first: lists, inline data and ibv_wr_start(). */
#include "providers/rails/verbs/direct.h"

static bool fits(const struct verbs_channel *channel, const struct request *request)
{
	const struct endpoint *endpoint = channel->channel.endpoint;

	if (request->operation > OPERATION_READ)
		return false;
	if (request->length <= endpoint->direct_size)
		return true;
	return request->length <= MAX_MESSAGE_SIZE &&
	       (endpoint->log.answered == endpoint->log.next ||
		psns_suffice(channel, packet_count(request->length, channel->mtu_shift)));
}

/* Returns false if the NIC cannot take the payload as it is logged. @room is for one segment. */
static bool describe_payload(const struct verbs_channel *channel, struct request *request,
			     struct ibv_send_wr *wr, struct ibv_sge *room)
{
	if (!request->length) {
		wr->sg_list = NULL;
		wr->num_sge = 0;
		return true;
	}
	if (request->flags & REQUEST_INLINE) {
		*room = (struct ibv_sge){ (uintptr_t)request->segments, request->length, 0 };
		wr->sg_list = room;
		wr->num_sge = 1;
		return request->length <= channel->wiring.capacity.max_inline_data;
	}
	wr->sg_list = (struct ibv_sge *)request->segments;
	wr->num_sge = request->segment_count;
	return wr->num_sge == 1 || none_is_empty(request->segments, request->segment_count);
}

/* Returns false if request @log->next needs more than that. */
static bool add(struct verbs_channel *channel, struct ibv_send_wr *wr, struct ibv_sge *room)
{
	struct endpoint *endpoint = channel->channel.endpoint;
	struct log *log = &endpoint->log;
	struct request *request = log_at(log, log->next);

	if (!fits(channel, request) || !describe_payload(channel, request, wr, room))
		return false;
	wr->wr_id = work_id(channel, WORK_SEND, log->next++);
	wr->next = wr + 1;
	wr->opcode = request->operation;
	wr->send_flags = request->flags | forced_signal(request);
	wr->imm_data = request->immediate;
	wr->wr.rdma.remote_addr = request->remote_address;
	wr->wr.rdma.rkey = request->remote_key;
	endpoint->traffic.by_nic[request->operation] += request->length;
	channel->issued[request->operation]++;
	direct_take_psns(channel, request, MAX(request->length, 1));
	return true;
}

bool direct_push_sends(struct endpoint *endpoint)
{
	struct verbs_channel *channel = verbs_channel_of(endpoint->direct);
	struct log *log = &endpoint->log;
	uint64_t end = log_posted(log);

	while (log->next != end) {
		struct ibv_send_wr chain[CHAIN], *wr = chain, *refused;
		struct ibv_sge rooms[CHAIN], *room = rooms;

		while (wr < chain + CHAIN && log->next != end && add(channel, wr, room++))
			wr++;
		if (wr-- == chain)
			return false;
		wr->next = NULL;
		wr->send_flags |= IBV_SEND_SIGNALED;
		if (wr == chain)
			wr->wr_id = work_id(channel, WORK_NEXT, 0);
		log->begun = log->next;
		channel->last_posted = log->next - 1;
		if (ibv_post_send(channel->lanes[LANE_MAIN], chain, &refused)) {
			post_failed(channel);
			return false;
		}
	}
	return true;
}
