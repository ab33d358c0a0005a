#include "providers/tandem/cq.h"

#include "common/ring.h"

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

	if (size < 1 || size > MAX_COMPLETIONS || vector < 0 || vector >= context->num_comp_vectors)
		return refuse(EINVAL);
	cq = calloc(1, sizeof(*cq));
	if (!cq)
		return NULL;
	cq->context = context_of(context);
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
			cq->completion_events -= event_queue_withdraw(&cq->channel->events, verbs);
		cq->channel->users--;
	}
	if (cq->async_events)
		cq->async_events -= event_queue_withdraw(&cq->context->async_events, verbs);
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

int poll_cq(struct ibv_cq *verbs, int count, struct ibv_wc *wc)
{
	struct cq *cq = cq_of(verbs);
	int taken = completion_queue_take(&cq->queue, wc, count);

	if (taken)
		return taken;
	progress_poll(&cq->context->engine->progress);
	return completion_queue_take(&cq->queue, wc, count);
}

int req_notify_cq(struct ibv_cq *verbs, int solicited_only)
{
	struct cq *cq = cq_of(verbs);
	struct engine *engine = cq->context->engine;

	engine_lock(engine);
	cq->queue.arming = MAX(cq->queue.arming, solicited_only ? ARMED_SOLICITED : ARMED_ALL);
	loop_want_watcher(engine_loop(engine)); /* the client is about to sleep */
	engine_unlock(engine);
	return 0;
}
