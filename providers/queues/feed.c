#include "providers/queues/feed.h"

#include <string.h>

static bool feed_opens(struct feed *feed)
{
	struct completion_queue *queue = feed->queue;
	enum feed_state state = FEED_CLOSED;

	if (feed->state == FEED_OPEN)
		return true;
	if (queue->arming)
		return false;
	if (!atomic_compare_exchange_strong(&feed->state, &state, FEED_OPEN)) {
		queue->errand = MAX(queue->errand, ERRAND_YIELD);
		return false;
	}
	/* Pairs with completion_queue_arm(): either it sees the feed open, or this sees it armed.
	 */
	if (queue->arming)
		feed->state = FEED_CLOSED;
	return feed->state == FEED_OPEN;
}

/* Returns @kept. */
static COLD int leave_backlog(struct feed *feed, const struct ibv_wc *wc, unsigned int count,
			      int kept)
{
	enum errand errand = ERRAND_DRAIN;

	for (unsigned int i = 0; i < count; i++)
		if (wc[i].status)
			errand = ERRAND_WAKE;
	memcpy(feed->backlog, wc, count * sizeof(*wc));
	feed->backlog_start = 0;
	feed->backlog_end = count;
	feed->queue->errand = MAX(feed->queue->errand, errand);
	feed->queue->sole = NULL;
	feed->state = FEED_BACKLOGGED;
	return kept;
}

enum passage {
	PASSAGE_REFUSED,
	PASSAGE_SILENT, /* the client has not asked for it */
	PASSAGE_MADE,
};

static enum passage pass_send(struct offload *offload, struct ibv_wc *wc)
{
	struct endpoint *endpoint = offload->endpoint;
	const struct request *request;
	uint64_t number;

	if (unlikely(!offload->passes_sends))
		return PASSAGE_REFUSED;
	number = work_number(wc->wr_id, log_finished_by_nic(&endpoint->log));
	request = offload_finish(offload, endpoint, number);
	log_note_finished(&endpoint->log, number + 1);
	if (unlikely(!(request->flags & REQUEST_SIGNALED)))
		return PASSAGE_SILENT;
	wc->wr_id = request->id;
	wc->qp_num = endpoint->number;
	/* Pairs with requester_end_of_room(), after which a poster writes to the slots. */
	atomic_store_explicit(&endpoint->retired, number + 1, memory_order_release);
	return PASSAGE_MADE;
}

static enum passage pass_receive(struct offload *offload, struct ibv_wc *wc)
{
	if (unlikely(!offload->passes_receives))
		return PASSAGE_REFUSED;
	wc->wr_id = receive_queue_pop(&offload->endpoint->receives);
	offload_received(offload, wc);
	return PASSAGE_MADE;
}

static enum passage pass_shared(struct feed *feed, struct ibv_wc *wc)
{
	struct offload *offload = table_find(&feed->receivers, wc->qp_num);

	if (unlikely(!offload || !shared_queue_pass(offload->endpoint->shared, &wc->wr_id)))
		return PASSAGE_REFUSED;
	offload_received(offload, wc);
	return PASSAGE_MADE;
}

static enum passage pass(struct feed *feed, struct ibv_wc *wc)
{
	enum work_kind kind = work_kind(wc->wr_id);

	if (unlikely(wc->status))
		return PASSAGE_REFUSED;
	if (kind == WORK_SEND)
		return pass_send(work_owner(wc->wr_id), wc);
	if (kind == WORK_RECEIVE)
		return pass_receive(work_owner(wc->wr_id), wc);
	return kind == WORK_SHARED ? pass_shared(feed, wc) : PASSAGE_REFUSED;
}

int feed_pass(struct feed *feed, struct ibv_wc *wc, int got)
{
	int kept = got, dropped = 0;

	do {
		enum passage passage = pass(feed, wc);

		if (passage == PASSAGE_REFUSED)
			return leave_backlog(feed, wc, got, kept - dropped - got);
		if (passage == PASSAGE_SILENT)
			dropped++;
		else if (unlikely(dropped))
			wc[-dropped] = *wc;
		wc++;
	} while (--got);
	return kept - dropped;
}

int completion_queue_poll(struct completion_queue *queue, int count, struct ibv_wc *wc)
{
	struct feed *feed;

	list_for_each(feed, &queue->turns, turn) {
		int taken = 0;

		/* The rail adds to the ring before it lets go of a feed. */
		while (!taken && feed_opens(feed) && completion_queue_is_clear(queue))
			taken = feed_poll(feed, count, wc);
		if (feed->turn.next == feed->turn.previous && feed->state == FEED_OPEN)
			queue->sole = feed;
		if (taken > 0) {
			list_move(&queue->turns, &feed->turn);
			return taken;
		}
	}
	return completion_queue_is_clear(queue) ? 0 : completion_queue_take(queue, wc, count);
}

bool feed_claim(struct feed *feed)
{
	enum feed_state state = FEED_CLOSED;

	if (atomic_compare_exchange_strong(&feed->state, &state, FEED_CLAIMED))
		return true;
	if (state == FEED_CLAIMED)
		return false;
	if (state == FEED_BACKLOGGED) {
		feed->state = FEED_CLAIMED;
		return true;
	}
	queue_seize(&feed->queue->lock);
	feed->queue->sole = NULL;
	feed->state = FEED_CLAIMED;
	queue_release(&feed->queue->lock);
	return true;
}

void feed_join(struct feed *feed)
{
	struct completion_queue *queue = feed->queue;

	list_append(&queue->feeds, &feed->node);
	queue_seize(&queue->lock);
	list_append(&queue->turns, &feed->turn);
	queue->sole = NULL;
	queue_release(&queue->lock);
	completion_queue_review(queue);
}

void feed_part(struct feed *feed)
{
	struct completion_queue *queue = feed->queue;

	list_remove(&feed->node);
	queue_seize(&queue->lock);
	list_remove(&feed->turn);
	queue->sole = NULL;
	if (feed->state == FEED_OPEN)
		feed->state = FEED_CLOSED;
	queue_release(&queue->lock);
	completion_queue_review(queue);
}
