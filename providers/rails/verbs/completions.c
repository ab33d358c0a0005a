/* What a NIC's completions mean: a client's success, a client's error, or a fault of the path. */
#include "providers/queues/requester.h"
#include "providers/queues/responder.h"
#include "providers/rails/verbs/direct.h"
#include "providers/rails/verbs/srq.h"

#define BURST 32

static bool is_refusal(enum ibv_wc_status status)
{
	return status == IBV_WC_REM_ACCESS_ERR || status == IBV_WC_REM_INV_REQ_ERR ||
	       status == IBV_WC_REM_OP_ERR;
}

static bool is_clients_error(enum ibv_wc_status status)
{
	return is_refusal(status) || status == IBV_WC_LOC_LEN_ERR ||
	       status == IBV_WC_LOC_PROT_ERR || status == IBV_WC_RNR_RETRY_EXC_ERR;
}

/* The withdrawal of a translated key is lost if the peer has closed the path: ask once more. */
static bool key_may_be_stale(struct verbs_channel *channel, uint64_t number)
{
	struct endpoint *endpoint = channel->channel.endpoint;
	uint32_t key = log_at(&endpoint->log, number)->remote_key;

	if (channel->remote.native || !key || key == channel->invalid_key ||
	    endpoint->key_checked == number + 1)
		return false;
	endpoint->key_checked = number + 1;
	if (channel->path)
		table_destroy(&channel->path->keys);
	return true;
}

/*
 * A queue pair that is connected to itself and refuses a request flushes that with the rest. Once
 * may be a port going down; twice, it is the request.
 */
static bool refuses_itself(struct verbs_channel *channel, uint64_t number)
{
	struct endpoint *endpoint = channel->channel.endpoint;
	bool again = endpoint->flushed_by_itself == number + 1;

	if (channel->step != FENCE_UNBEGUN || channel->remote.id != channel->own.id ||
	    channel->remote.first_psn != channel->own.first_psn)
		return false;
	endpoint->flushed_by_itself = number + 1;
	return again;
}

/* Only a queue pair's first error says anything; the rest is its flush. */
static void send_failed(struct verbs_channel *channel, uint64_t number, enum ibv_wc_status status)
{
	struct endpoint *endpoint = channel->channel.endpoint;
	struct datagram refusal = { .kind = DATAGRAM_REFUSED };

	channel->errored = true;
	channel_end_direct(channel);
	if (is_staged(channel) ||
	    !(status == IBV_WC_WR_FLUSH_ERR ? refuses_itself(channel, number) :
					      is_clients_error(status))) {
		channel_fail(channel, status == IBV_WC_RETRY_EXC_ERR ? CAUSE_DATA_STUCK :
								       CAUSE_CHANNEL_FAILED);
		return;
	}

	if (number > endpoint->log.answered)
		log_finished(&endpoint->log, number - 1);
	/* Only its fence will tell whether the peer's whole queue was empty. */
	if (status == IBV_WC_RNR_RETRY_EXC_ERR && channel->remote.shared) {
		channel->turned_away = number;
		endpoint->rnr_count = endpoint->rnr_number == number ? endpoint->rnr_count + 1 : 1;
		endpoint->rnr_number = number;
		channel_fail(channel, CAUSE_SHARED_QUEUE);
		requester_complete(endpoint);
		return;
	}
	channel->refused = number;
	if (status == IBV_WC_REM_ACCESS_ERR && key_may_be_stale(channel, number)) {
		channel_fail(channel, CAUSE_STALE_KEY);
	} else {
		log_fail(&endpoint->log, number, status);
		refusal.status = status;
		if (is_refusal(status))
			channel_send(channel, &refusal);
	}
	requester_complete(endpoint);
}

static uint64_t send_number(const struct verbs_channel *channel, const struct ibv_wc *wc)
{
	const struct log *log = &channel->channel.endpoint->log;

	if ((wc->wr_id & WORK_KIND_MASK) == WORK_SEND)
		return work_number(wc->wr_id, log);
	/* After an error the log stands still. */
	return channel->errored ? channel->last_reaped + 1 : log->answered;
}

static void send_completed(struct verbs_channel *channel, const struct ibv_wc *wc)
{
	struct endpoint *endpoint = channel->channel.endpoint;

	channel->last_reaped = send_number(channel, wc);
	if (channel->errored)
		return;
	if (wc->status) {
		send_failed(channel, channel->last_reaped, wc->status);
		return;
	}
	log_finished(&endpoint->log, channel->last_reaped);
	requester_complete(endpoint);
	if (!channel->direct)
		task_defer(loop_of(channel->nic), &channel->push);
}

static void frames_completed(struct verbs_channel *channel, const struct ibv_wc *wc)
{
	struct log *log = &channel->channel.endpoint->log;

	channel->buffers_in_flight--;
	if (channel->errored)
		return;
	if (wc->status) {
		send_failed(channel, work_number(wc->wr_id, log), wc->status);
		return;
	}
	log->progress++;
	channel->quiet_since = NEVER;
	channel->channel.endpoint->stalls = 0;
	task_defer(loop_of(channel->nic), &channel->push);
}

static void note_receive(struct verbs_channel *channel, struct ibv_wc *wc)
{
	channel->channel.endpoint->traffic.received += wc->byte_len;
	*wc = (struct ibv_wc){
		.opcode = wc->opcode,
		.byte_len = wc->byte_len + channel->remote.placed_before,
		.imm_data = wc->wc_flags & IBV_WC_WITH_IMM ? wc->imm_data : 0,
		.wc_flags = wc->wc_flags & IBV_WC_WITH_IMM,
	};
	channel->remote.placed_before = 0;
	channel->tally.receives++;
	responder_reached(channel->channel.endpoint);
	/* A client flushes its GPU by a READ through the home NIC, which orders nothing here. */
	if (channel->channel.endpoint->home != &channel->rail->rail)
		domain_flush(channel->domain);
}

/* rxe names the first two errors by what the requester gets. */
static void receive_failed(struct verbs_channel *channel, enum ibv_wc_status status)
{
	struct endpoint *endpoint = channel->channel.endpoint;

	if (status == IBV_WC_LOC_LEN_ERR || status == IBV_WC_REM_INV_REQ_ERR) {
		endpoint->receive_error = IBV_WC_LOC_LEN_ERR;
		cursor_fail(&endpoint->cursor, IBV_WC_REM_INV_REQ_ERR);
	} else if (status == IBV_WC_LOC_PROT_ERR || status == IBV_WC_LOC_QP_OP_ERR) {
		endpoint->receive_error = IBV_WC_LOC_PROT_ERR;
		cursor_fail(&endpoint->cursor, IBV_WC_REM_OP_ERR);
	} else {
		channel_fail(channel, CAUSE_CHANNEL_FAILED);
	}
	responder_settled(endpoint);
}

void receive_succeeded(struct verbs_channel *channel, struct ibv_wc *wc)
{
	struct endpoint *endpoint = channel->channel.endpoint;

	note_receive(channel, wc);
	if (!responder_complete(endpoint, *wc, false))
		endpoint->notify(endpoint, ENDPOINT_FAILED);
}

static void receive_completed(struct verbs_channel *channel, struct ibv_wc *wc)
{
	if (!wc->status) {
		receive_succeeded(channel, wc);
		return;
	}
	receive_failed(channel, wc->status);
	responder_disclaim(channel->channel.endpoint);
}

static void bounce_completed(struct verbs_channel *channel, const struct ibv_wc *wc)
{
	if (wc->status)
		channel_fail(channel, CAUSE_CHANNEL_FAILED);
	else
		staged_receive(channel, wc->opcode == IBV_WC_RECV ? wc->byte_len : 0);
}

static void stamp_completed(struct verbs_channel *channel, const struct ibv_wc *wc)
{
	channel->tally.stamps += !wc->status;
	if (wc->status ||
	    (!channel->fencing && !post_empty_receive(channel, LANE_STAMPS, WORK_STAMP)))
		channel_fail(channel, CAUSE_CHANNEL_FAILED);
}

static void handle(struct ibv_wc *wc)
{
	enum work_kind kind = wc->wr_id & WORK_KIND_MASK;
	struct verbs_channel *channel =
		kind == WORK_SHARED ? srq_match(wc) : work_object(wc->wr_id);

	if (!channel) {
		srq_unmatched(wc);
		return;
	}
	if (channel->step == FENCE_RECEIPTS)
		return; /* its fence ran out of time, and its endpoint may be gone */
	switch (kind) {
	case WORK_NEXT:
	case WORK_SEND:
		send_completed(channel, wc);
		break;
	case WORK_RECEIVE:
	case WORK_SHARED:
		receive_completed(channel, wc);
		break;
	case WORK_FRAMES:
		frames_completed(channel, wc);
		break;
	case WORK_BOUNCE:
		bounce_completed(channel, wc);
		break;
	case WORK_STAMP:
		stamp_completed(channel, wc);
		break;
	default:
		channel->markers_due--;
		break;
	}
	if (channel->fencing)
		channel_announce(channel);
}

void completions_drain(struct feed *base)
{
	struct nic_feed *feed = container_of(base, struct nic_feed, feed);
	struct ibv_wc wc[BURST];
	int got = BURST;

	/* All that was there at the start, however fast more comes. */
	for (int64_t left = feed->size; left > 0 && got == BURST; left -= got) {
		got = ibv_poll_cq(feed->cq, BURST, wc);
		for (int i = 0; i < got; i++)
			handle(&wc[i]);
	}
}

/* Returns whether the client asked to hear of it. */
static bool pass_send(struct verbs_channel *channel, struct ibv_wc *wc)
{
	struct endpoint *endpoint = channel->channel.endpoint;
	uint64_t number = send_number(channel, wc);
	const struct request *request = log_at(&endpoint->log, number);

	direct_finish(channel, endpoint, number);
	if (!(request->flags & REQUEST_SIGNALED))
		return false;
	direct_deliver(endpoint, request, number, wc);
	return true;
}

static bool is_direct_send(const struct ibv_wc *wc)
{
	const struct verbs_channel *channel = work_object(wc->wr_id);

	return (wc->wr_id & WORK_KIND_MASK) <= WORK_SEND && !wc->status && channel->direct;
}

/* The channel of a receive that has succeeded and needs nothing more; or NULL. */
static struct verbs_channel *plain_receiver(const struct ibv_wc *wc)
{
	struct verbs_channel *channel = work_object(wc->wr_id);
	enum work_kind kind = wc->wr_id & WORK_KIND_MASK;

	if (wc->status)
		return NULL;
	if (kind == WORK_SHARED)
		return srq_match(wc);
	return kind == WORK_RECEIVE && !channel->fencing ? channel : NULL;
}

/* Once one has gone through the virtual queue, the rest must follow it there. */
int direct_pass(struct ibv_wc *wc, int got)
{
	int kept = 0, i;

	for (i = 0; i < got; i++) {
		struct verbs_channel *channel;

		if (is_direct_send(&wc[i])) {
			if (!pass_send(work_object(wc[i].wr_id), &wc[i]))
				continue;
		} else if ((channel = plain_receiver(&wc[i]))) {
			note_receive(channel, &wc[i]);
			responder_use_receive(channel->channel.endpoint, &wc[i]);
		} else {
			break;
		}
		wc[kept++] = wc[i];
	}
	for (; i < got; i++)
		handle(&wc[i]);
	return kept;
}

int completions_poll(struct feed *base, int count, struct ibv_wc *wc)
{
	return direct_pass(wc, direct_poll(base, count, wc));
}
