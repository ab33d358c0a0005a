/*
 * The direct path: what a healthy channel on its home NICs does for each request. Keys need no
 * translation there, and the NIC checks the rest. The commonest post and poll are inline, since
 * they are counted in instructions. Everything here needs the engine's lock.
 */
#pragma once

#include <string.h>

#include "providers/rails/verbs/nic.h"

_Static_assert(offsetof(struct request, remote_key) - offsetof(struct request, remote_address) ==
			       sizeof(uint64_t) &&
		       offsetof(struct request, length) ==
			       offsetof(struct request, remote_key) + sizeof(uint32_t),
	       "a target is copied whole, and the length then takes the place of its padding");

/* For a request whose @length is not 0. */
static inline void direct_take_psns(struct verbs_channel *channel, struct request *request,
				    uint32_t length)
{
	request->mark = channel->psn;
	channel->psn += 1 + ((length - 1) >> channel->mtu_shift);
}

/*
 * Logs @posted as request @number, and makes @wr of it for direct_issue(). It is a SEND, WRITE or
 * READ of one segment, within the endpoint's direct size; all before it are issued, and other
 * posters are kept out.
 */
static inline void direct_log(struct endpoint *endpoint, const struct ibv_send_wr *posted,
			      uint64_t number, struct ibv_send_wr *wr)
{
	struct verbs_channel *channel = verbs_channel_of(endpoint->direct);
	struct log *log = &endpoint->log;
	struct request *request = log_at(log, number);
	const struct ibv_sge *segment = posted->sg_list;
	size_t length = segment->length;

	/* In this order few values are live at once, so few registers need saving. */
	channel->last_posted = number++;
	log->begun = log->next = number;
	log_publish(log, number); /* nobody can look before the caller lets go */
	memcpy(request->segments, segment, sizeof(*segment));
	/* The rest of the structure is for other operations. */
	memcpy(&wr->next, &posted->next, offsetof(struct ibv_send_wr, wr) - sizeof(wr->wr_id));
	memcpy(&wr->wr.rdma, &posted->wr.rdma, sizeof(wr->wr.rdma));
	memcpy((uint8_t *)request + offsetof(struct request, remote_address), &wr->wr.rdma,
	       sizeof(wr->wr.rdma));
	request->length = length;
	direct_take_psns(channel, request, length);
	request->segment_count = 1;
	request->flags = posted->send_flags | endpoint->signal_all;
	request->id = posted->wr_id;
	request->immediate = posted->imm_data;
	endpoint->traffic.by_nic[posted->opcode] += length;
	channel->issued[posted->opcode]++;
	request->operation = posted->opcode;

	wr->wr_id = work_id(channel, WORK_NEXT, 0);
	wr->send_flags |= IBV_SEND_SIGNALED;
}

/* Returns false if the NIC has refused it; direct_refused() must follow. */
static inline bool direct_issue(struct ibv_send_wr *wr)
{
	const struct verbs_channel *channel = (void *)(uintptr_t)wr->wr_id;
	struct ibv_send_wr *refused;

	return !ibv_post_send(channel->lanes[LANE_MAIN], wr, &refused);
}

static inline void direct_refused(const struct ibv_send_wr *wr)
{
	post_failed(work_object(wr->wr_id));
}

/* For an endpoint with a direct channel. Returns false if it leaves work for a usual push. */
bool direct_push_sends(struct endpoint *endpoint);

/* Request @number of a direct channel has finished, and so have all before it. */
static inline void direct_finish(struct verbs_channel *channel, struct endpoint *endpoint,
				 uint64_t number)
{
	struct log *log = &endpoint->log;

	channel->last_reaped = number++;
	endpoint->completed = log->answered = log->executed.number = number;
	log->progress++;
}

/* Then makes @wc the client's completion of that @request. */
static inline void direct_deliver(struct endpoint *endpoint, const struct request *request,
				  uint64_t number, struct ibv_wc *wc)
{
	wc->wr_id = request->id;
	wc->qp_num = endpoint->number;
	/* Pairs with post_send(), which then writes to the slots. */
	atomic_store_explicit(&endpoint->retired, number + 1, memory_order_release);
}

/* Returns what the NIC does. Its completions must pass direct_pass_one() or direct_pass(). */
static inline int direct_poll(struct feed *feed, int count, struct ibv_wc *wc)
{
	feed->polled = true;
	return ibv_poll_cq(container_of(feed, struct nic_feed, feed)->cq, count, wc);
}

/* Returns false, and does nothing, unless @wc is the success of a lone request that is signaled. */
static inline bool direct_pass_one(struct ibv_wc *wc)
{
	struct verbs_channel *channel = (void *)(uintptr_t)wc->wr_id;
	const struct request *request;
	struct endpoint *endpoint;
	uint64_t number;

	if ((wc->wr_id & WORK_KIND_MASK) != WORK_NEXT || wc->status || !channel->direct)
		return false;
	endpoint = channel->channel.endpoint;
	number = endpoint->log.answered;
	request = log_at(&endpoint->log, number);
	if (!(request->flags & REQUEST_SIGNALED))
		return false;
	direct_finish(channel, endpoint, number);
	direct_deliver(endpoint, request, number, wc);
	return true;
}

/* Returns how many of the @got are left in @wc for the client. Later ones may be in its queue. */
int direct_pass(struct ibv_wc *wc, int got);
