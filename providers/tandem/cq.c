#include "providers/tandem/cq.h"

#include <sched.h>

#include "common/ring.h"
#include "providers/rails/verbs/direct.h"

static void notify(struct completion_queue *queue, enum completion_event event)
{
	struct cq *cq = container_of(queue, struct cq, queue);

	if (event == COMPLETION_OVERRUN)
		cq->async_events +=
			event_queue_add(&cq->context->async_events, &cq->verbs, IBV_EVENT_CQ_ERR);
	else if (cq->channel)
		cq->completion_events += event_queue_add(&cq->channel->events, &cq->verbs, 0);
}

static bool join_channel(struct cq *cq, const struct ibv_comp_channel *channel)
{
	engine_lock(cq->context->engine);
	cq->channel = context_find_channel(cq->context, channel->fd);
	if (cq->channel)
		cq->channel->users++;
	engine_unlock(cq->context->engine);
	return cq->channel;
}

struct ibv_cq *create_cq(struct ibv_context *context, int size, struct ibv_comp_channel *channel,
			 int vector)
{
	struct cq *cq;
	int error = 0;

	if (size < 1 || size > device_limits(context_of(context)->station).max_cqe || vector < 0 ||
	    vector >= context->num_comp_vectors)
		return refuse(EINVAL);
	cq = calloc(1, sizeof(*cq));
	if (!cq)
		return NULL;
	cq->context = context_of(context);
	cq->progress = &cq->context->engine->progress;
	if (!completion_queue_create(&cq->queue, size, notify))
		error = ENOMEM;
	else if (channel && !join_channel(cq, channel))
		error = EINVAL;
	if (error) {
		completion_queue_destroy(&cq->queue);
		free(cq);
		return refuse(error);
	}
	cq->verbs.cqe = ring_capacity(cq->queue.ring);
	return &cq->verbs;
}

int destroy_cq(struct ibv_cq *verbs)
{
	struct cq *cq = cq_of(verbs);
	struct engine *engine = cq->context->engine;

	engine_lock(engine);
	if (cq->users) {
		engine_unlock(engine);
		return EBUSY;
	}
	if (cq->channel) {
		if (cq->completion_events)
			cq->completion_events -= event_queue_withdraw(&cq->channel->events, verbs,
								      cq->completion_events);
		cq->channel->users--;
	}
	if (cq->async_events)
		cq->async_events -=
			event_queue_withdraw(&cq->context->async_events, verbs, cq->async_events);
	engine_unlock(engine);

	if (!loop_abandoned(engine_loop(engine))) {
		await_acknowledgements(&verbs->mutex, &verbs->cond, &verbs->comp_events_completed,
				       cq->completion_events);
		await_acknowledgements(&verbs->mutex, &verbs->cond, &verbs->async_events_completed,
				       cq->async_events);
	}
	completion_queue_destroy(&cq->queue);
	free(cq);
	return 0;
}

/* Feeds take turns at being first. An armed queue must see what passes, to raise its event. */
static int poll_feeds(struct completion_queue *queue, int count, struct ibv_wc *wc)
{
	struct feed *feed;

	if (!list_empty(&queue->feeds) && queue->feeds.next == queue->feeds.previous &&
	    !queue->arming)
		queue->sole = list_first(&queue->feeds, struct feed, node);
	list_for_each(feed, &queue->feeds, node) {
		int taken = 0;

		if (queue->arming || !completion_queue_is_clear(queue)) {
			feed->polled = true;
			feed->drain(feed);
		} else {
			taken = feed->poll(feed, count, wc);
		}

		if (taken) {
			list_remove(&feed->node);
			list_append(&queue->feeds, &feed->node);
			return taken;
		}
	}
	return 0;
}

/* Has the lock, and gives it up. Only a rail in software makes this a system call. */
static __attribute__((noinline)) int poll_further(struct cq *cq, int count, struct ibv_wc *wc)
{
	bool in_software = cq->progress->loop.poll_worthy;
	bool between_channels = !in_software && list_empty(&cq->queue.feeds);
	int taken;

	if (in_software && completion_queue_is_clear(&cq->queue))
		progress_poll(cq->progress);
	else
		progress_release(cq->progress);
	taken = completion_queue_take(&cq->queue, wc, count);
	if (!taken && between_channels)
		sched_yield(); /* to the threads that are making the next */
	return taken;
}

static __attribute__((noinline)) int poll_without_lock(struct cq *cq, int count, struct ibv_wc *wc)
{
	int taken = completion_queue_take(&cq->queue, wc, count);

	if (!taken)
		sched_yield(); /* the holder may be waiting for this very core */
	return taken;
}

static __attribute__((noinline)) int poll_all(struct cq *cq, int count, struct ibv_wc *wc)
{
	int taken = completion_queue_is_clear(&cq->queue) ? poll_feeds(&cq->queue, count, wc) : 0;

	if (!taken)
		return poll_further(cq, count, wc);
	progress_release(cq->progress);
	return taken;
}

/* What this turns up is for the next poll, so that the usual one need keep nothing for it. */
static __attribute__((noinline)) int end_poll(struct progress *progress, int taken)
{
	if (!taken && progress->loop.poll_worthy)
		progress_poll(progress);
	else
		progress_release(progress);
	return taken;
}

static __attribute__((noinline)) int pass_several(struct progress *progress, struct ibv_wc *wc,
						  int got)
{
	int taken = got > 0 ? direct_pass(wc, got) : 0;

	return taken && progress_release_quickly(progress) ? taken : end_poll(progress, taken);
}

static __attribute__((noinline)) int end_direct_poll(struct progress *progress)
{
	progress_dropped(progress);
	return 1;
}

int poll_cq(struct ibv_cq *verbs, int count, struct ibv_wc *wc)
{
	struct cq *cq = cq_of(verbs);
	struct progress *progress = cq->progress;
	int got;

	if (!progress_try(progress))
		return poll_without_lock(cq, count, wc);
	if (!cq->queue.sole)
		return poll_all(cq, count, wc);
	got = direct_poll(cq->queue.sole, count, wc);
	if (got != 1 || !direct_pass_one(wc))
		return pass_several(progress, wc, got);
	return progress_drop(progress) ? 1 : end_direct_poll(progress);
}

int req_notify_cq(struct ibv_cq *verbs, int solicited_only)
{
	struct cq *cq = cq_of(verbs);
	struct feed *feed;
	struct engine *engine = cq->context->engine;

	engine_lock(engine);
	/* A NIC need not raise an event for what has completed already. */
	list_for_each(feed, &cq->queue.feeds, node)
		feed->drain(feed);
	completion_queue_arm(&cq->queue, solicited_only ? ARMED_SOLICITED : ARMED_ALL);
	loop_want_watcher(engine_loop(engine)); /* the client is about to sleep */
	engine_unlock(engine);
	return 0;
}
