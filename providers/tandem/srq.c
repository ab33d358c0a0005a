#include "providers/tandem/srq.h"

#include "providers/tandem/mr.h"

static void limit_reached(struct shared_queue *queue)
{
	struct srq *srq = container_of(queue, struct srq, queue);
	struct ibv_srq *verbs = &srq->verbs.srq;

	srq->async_events += event_queue_add(&context_of(verbs->context)->async_events, verbs,
					     IBV_EVENT_SRQ_LIMIT_REACHED);
}

/* As verbs prescribes, the limit in @init is ignored. */
struct ibv_srq *create_srq(struct ibv_pd *pd, struct ibv_srq_init_attr *init)
{
	struct ibv_srq_attr *asked = &init->attr;
	struct srq *srq;

	if (!asked->max_wr || asked->max_wr > MAX_QUEUE_DEPTH || asked->max_sge > MAX_SEGMENTS)
		return refuse(EINVAL);
	srq = calloc(1, sizeof(*srq));
	if (!srq)
		return NULL;
	if (!shared_queue_create(&srq->queue, engine_loop(engine_of(pd->context)), asked->max_wr,
				 MAX(asked->max_sge, 1))) {
		free(srq);
		return refuse(ENOMEM);
	}
	srq->queue.domain = pd_of(pd)->domain;
	srq->queue.limit_reached = limit_reached;
	pd_of(pd)->users++;
	asked->max_sge = srq->queue.max_segments;
	return &srq->verbs.srq;
}

int destroy_srq(struct ibv_srq *verbs)
{
	struct context *context = context_of(verbs->context);
	struct srq *srq = srq_of(verbs);

	engine_lock(context->engine);
	if (srq->users) {
		engine_unlock(context->engine);
		return EBUSY;
	}
	if (srq->async_events)
		srq->async_events -=
			event_queue_withdraw(&context->async_events, verbs, srq->async_events);
	shared_queue_destroy(&srq->queue);
	engine_unlock(context->engine);

	if (!loop_abandoned(engine_loop(context->engine)))
		await_acknowledgements(&verbs->mutex, &verbs->cond, &verbs->events_completed,
				       srq->async_events);
	pd_of(verbs->pd)->users--;
	free(srq);
	return 0;
}

int modify_srq(struct ibv_srq *verbs, struct ibv_srq_attr *attributes, int mask)
{
	struct shared_queue *queue = &srq_of(verbs)->queue;

	if (mask & ~IBV_SRQ_LIMIT)
		return mask & IBV_SRQ_MAX_WR ? EOPNOTSUPP : EINVAL;
	if (!mask)
		return 0;
	if (attributes->srq_limit > queue->depth)
		return EINVAL;
	engine_lock(engine_of(verbs->context));
	shared_queue_set_limit(queue, attributes->srq_limit);
	engine_unlock(engine_of(verbs->context));
	return 0;
}

int query_srq(struct ibv_srq *verbs, struct ibv_srq_attr *attributes)
{
	const struct srq *srq = srq_of(verbs);

	engine_lock(engine_of(verbs->context));
	*attributes = (struct ibv_srq_attr){
		.max_wr = srq->queue.depth,
		.max_sge = srq->queue.max_segments,
		.srq_limit = srq->queue.limit,
	};
	engine_unlock(engine_of(verbs->context));
	return 0;
}
