/*
 * The one loop for a NIC's completions. A poller holds its completion queue's lock, and turns them
 * into the client's where they lie. At the first that needs more than that, it leaves the rest to
 * the rail, as the feed's backlog.
 */
#pragma once

#include "providers/queues/offload.h"

/* Needs the queue's lock. Returns how many of the @got are left in @wc for the client. */
int feed_pass(struct feed *feed, struct ibv_wc *wc, int got);
/* Needs the queue's lock. Polls the feeds in turn, or the ring, and finds the queue's @sole. */
int completion_queue_poll(struct completion_queue *queue, int count, struct ibv_wc *wc);

/* These need the engine's lock. Once it is claimed no poller uses it. Returns false if it was
 * already. */
bool feed_claim(struct feed *feed);
/* Its queue polls it from now on, or no more. */
void feed_join(struct feed *feed);
void feed_part(struct feed *feed);

static inline void feed_unclaim(struct feed *feed)
{
	/* Pairs with feed_opens(), after which a poller sees all that was added to the queue. */
	atomic_store_explicit(&feed->state, FEED_CLOSED, memory_order_release);
}

/* Needs the queue's lock, and an open feed. What is in the ring must be polled first. Returns -1 if
 * the NIC has nothing; after 0 it may have more. */
static inline int feed_poll(struct feed *feed, int count, struct ibv_wc *wc)
{
	int got;

	atomic_store_explicit(&feed->polled, true, memory_order_relaxed);
	got = ibv_poll_cq(feed->cq, count, wc);
	return got > 0 ? feed_pass(feed, wc, got) : -1;
}
