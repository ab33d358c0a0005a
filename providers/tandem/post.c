/* Posting: work requests are checked and copied into the queues, with no allocation. */
#include <string.h>

#include "providers/queues/requester.h"
#include "providers/rails/verbs/direct.h"
#include "providers/tandem/srq.h"
#include "providers/tandem/ud.h"

_Static_assert(sizeof(struct segment) == sizeof(struct ibv_sge), "copied as they are");
_Static_assert((int)OPERATION_SEND == IBV_WR_SEND &&
		       (int)OPERATION_WRITE_IMMEDIATE == IBV_WR_RDMA_WRITE_WITH_IMM &&
		       (int)OPERATION_READ == IBV_WR_RDMA_READ &&
		       (int)OPERATION_FETCH_ADD == IBV_WR_ATOMIC_FETCH_AND_ADD &&
		       (int)REQUEST_FENCE == IBV_SEND_FENCE &&
		       (int)REQUEST_SIGNALED == IBV_SEND_SIGNALED &&
		       (int)REQUEST_INLINE == IBV_SEND_INLINE &&
		       (int)REQUEST_SOLICITED == IBV_SEND_SOLICITED,
	       "likewise");

#define KEPT_FLAGS (REQUEST_FENCE | REQUEST_SIGNALED | REQUEST_SOLICITED)

/* Too long a request is taken, and completes with IBV_WC_LOC_LEN_ERR. */
static uint32_t total_length(const struct ibv_sge *list, int count)
{
	uint64_t length = 0;

	for (int i = 0; i < count; i++)
		length += list[i].length;
	return MIN(length, UINT32_MAX);
}

static void copy_segments(struct segment *segments, const struct ibv_sge *list, int count)
{
	for (int i = 0; i < count; i++)
		segments[i] = (struct segment){ list[i].addr, list[i].length, list[i].lkey };
}

static void copy_inline(uint8_t *data, const struct ibv_sge *list, int count)
{
	for (int i = 0; i < count; i++)
		if (list[i].length)
			data = mempcpy(data, (const void *)(uintptr_t)list[i].addr, list[i].length);
}

int post_operation(struct qp *qp, uint64_t number, const struct ibv_send_wr *wr)
{
	struct request *request = log_at(&qp->endpoint.log, number);
	enum operation operation = (enum operation)wr->opcode;

	if (number >= requester_end_of_room(&qp->endpoint))
		return ENOMEM;
	if ((unsigned int)operation >= OPERATION_COUNT)
		return wr->opcode <= IBV_WR_DRIVER1 ? EOPNOTSUPP : EINVAL;
	if ((qp_is(qp, IBV_QPT_UC) && operation_expects_answer(operation)) ||
	    (qp_is(qp, IBV_QPT_UD) && !operation_is_send(operation)))
		return EINVAL;

	request->id = wr->wr_id;
	request->operation = operation;
	request->flags = (wr->send_flags & KEPT_FLAGS) | qp->endpoint.signal_all;
	request->length = request->segment_count = 0;
	if (operation_is_atomic(operation)) {
		request->remote_address = wr->wr.atomic.remote_addr;
		request->remote_key = wr->wr.atomic.rkey;
		request->operand = wr->wr.atomic.compare_add;
		request->swap = wr->wr.atomic.swap;
	} else {
		request->remote_address = wr->wr.rdma.remote_addr;
		request->remote_key = wr->wr.rdma.rkey;
		request->immediate = wr->imm_data;
		request->joined = false;
	}
	return 0;
}

int post_segments(struct qp *qp, uint64_t number, const struct ibv_sge *list, size_t count,
		  bool is_inline)
{
	struct request *request = log_at(&qp->endpoint.log, number);

	is_inline &= !operation_expects_answer(request->operation);
	if (count > (is_inline ? MAX_SEGMENTS : qp->endpoint.capacity.max_send_sge))
		return EINVAL;
	request->length = total_length(list, count);
	request->segment_count = count;
	request->flags &= ~REQUEST_INLINE;
	if (!is_inline) {
		copy_segments(request->segments, list, count);
		return 0;
	}
	if (request->length > qp->endpoint.capacity.max_inline_data)
		return EINVAL;
	request->flags |= REQUEST_INLINE;
	copy_inline((uint8_t *)request->segments, list, count);
	return 0;
}

int post_destination(struct qp *qp, uint64_t number, struct ibv_ah *ah, uint32_t qp_number,
		     uint32_t queue_key)
{
	if (!qp_is(qp, IBV_QPT_UD) || !ah)
		return EINVAL;
	*destination_at(&qp->endpoint.log, number) =
		(struct destination){ container_of(ah, struct ah, verbs)->way, qp_number,
				      queue_key };
	return 0;
}

/* Returns false if what is posted still needs its doorbell. */
static inline bool push_directly(struct qp *qp, bool sends)
{
	struct progress *progress = &qp->engine->progress;
	struct endpoint *endpoint = &qp->endpoint;
	bool done;

	if (!endpoint->home->port || !progress_try(progress))
		return false;
	done = endpoint->direct_size && !loop_abandoned(&progress->loop);
	if (done && sends)
		done = connection_attended(&qp->connection->connection) &&
		       direct_push_sends(endpoint);
	else if (done)
		verbs_push_receives(endpoint->direct);
	progress_release(progress);
	return done;
}

void post_finish(struct qp *qp, uint64_t end)
{
	bool any = end != log_posted(&qp->endpoint.log);

	log_publish(&qp->endpoint.log, end);
	lock_release(&qp->sending);
	if (any && !push_directly(qp, true))
		progress_ring(&qp->engine->progress, qp->endpoint.number);
}

static int describe(struct qp *qp, uint64_t number, const struct ibv_send_wr *wr)
{
	int error = post_operation(qp, number, wr);

	if (error || (unsigned int)wr->num_sge > qp->endpoint.capacity.max_send_sge)
		return error ?: EINVAL;
	error = post_segments(qp, number, wr->sg_list, wr->num_sge,
			      wr->send_flags & IBV_SEND_INLINE);
	if (error || !qp_is(qp, IBV_QPT_UD))
		return error;
	return post_destination(qp, number, wr->wr.ud.ah, wr->wr.ud.remote_qpn,
				wr->wr.ud.remote_qkey);
}

static __attribute__((noinline)) int post_list(struct qp *qp, struct ibv_send_wr *wr,
					       struct ibv_send_wr **bad_wr)
{
	uint64_t next;
	int error;

	lock_take(&qp->sending);
	error = qp->state < IBV_QPS_RTS ? EINVAL : 0;
	for (next = log_posted(&qp->endpoint.log); wr && !error; next++, wr = wr->next) {
		error = describe(qp, next, wr);
		if (error)
			break;
	}
	post_finish(qp, next);
	if (error)
		*bad_wr = wr;
	return error;
}

static __attribute__((noinline)) int post_after_all(struct qp *qp, struct ibv_send_wr *wr,
						    struct ibv_send_wr **bad_wr, bool has_engine)
{
	lock_release(&qp->sending);
	if (has_engine)
		progress_release(&qp->engine->progress);
	return post_list(qp, wr, bad_wr);
}

int post_send_in_software(struct ibv_qp *verbs, struct ibv_send_wr *wr, struct ibv_send_wr **bad_wr)
{
	return post_list(qp_of(verbs), wr, bad_wr);
}

/* A request that the NIC refuses is logged, and goes out on the next channel. */
static __attribute__((noinline)) int end_refused(struct progress *progress,
						 const struct ibv_send_wr *wr)
{
	direct_refused(wr);
	progress_release(progress);
	return 0;
}

static __attribute__((noinline)) int issue_after_waking(struct qp *qp, struct ibv_send_wr *wr)
{
	lock_wake(&qp->sending);
	if (!direct_issue(wr))
		direct_refused(wr);
	progress_release(&qp->engine->progress);
	return 0;
}

static __attribute__((noinline)) int end_direct_post(struct progress *progress)
{
	progress_dropped(progress);
	return 0;
}

/* The commonest post, one request with one segment on a busy NIC, goes straight through. */
int post_send(struct ibv_qp *verbs, struct ibv_send_wr *wr, struct ibv_send_wr **bad_wr)
{
	struct qp *qp = qp_of(verbs);
	struct endpoint *endpoint = &qp->endpoint;
	struct progress *progress = &qp->engine->progress;
	struct ibv_send_wr own;
	uint64_t number;

	if (!wr || wr->next || wr->num_sge != 1 || (unsigned int)wr->opcode > IBV_WR_RDMA_READ ||
	    wr->send_flags & ~KEPT_FLAGS || !lock_try(&qp->sending))
		return post_list(qp, wr, bad_wr);
	if (!progress_try(progress))
		return post_after_all(qp, wr, bad_wr, false);

	/* It is never past the end of the room, so the low halves tell whether it is there. */
	number = log_posted(&endpoint->log);
	if ((uint32_t)number == (uint32_t)requester_end_of_room(endpoint) ||
	    number != endpoint->log.next || wr->sg_list->length - 1 >= endpoint->direct_size ||
	    !connection_attended(&qp->connection->connection))
		return post_after_all(qp, wr, bad_wr, true);
	direct_log(endpoint, wr, number, &own);
	if (!lock_drop(&qp->sending))
		return issue_after_waking(qp, &own);
	if (!direct_issue(&own))
		return end_refused(progress, &own);
	return progress_drop(progress) ? 0 : end_direct_post(progress);
}

static int add_receives(struct receive_queue *queue, uint32_t max_segments,
			struct ibv_recv_wr **list)
{
	for (; *list; *list = (*list)->next) {
		struct receive *receive = receive_queue_tail(queue);
		const struct ibv_recv_wr *wr = *list;

		if ((unsigned int)wr->num_sge > max_segments)
			return EINVAL;
		if (!receive)
			return ENOMEM;
		receive->id = wr->wr_id;
		receive->length = total_length(wr->sg_list, wr->num_sge);
		receive->segment_count = wr->num_sge;
		copy_segments(receive->segments, wr->sg_list, wr->num_sge);
		receive_queue_post(queue);
	}
	return 0;
}

int post_recv(struct ibv_qp *verbs, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad_wr)
{
	struct qp *qp = qp_of(verbs);
	int error = EINVAL;

	lock_take(&qp->receiving);
	if (qp->state != IBV_QPS_RESET && !verbs->srq)
		error = add_receives(&qp->endpoint.receives, qp->endpoint.capacity.max_recv_sge,
				     &wr);
	lock_release(&qp->receiving);

	/* Pairs with whoever sets the flag, and then looks at the queue. */
	atomic_thread_fence(memory_order_seq_cst);
	if (qp->endpoint.wants_receives && !push_directly(qp, false)) {
		/* No doorbell: once this returns, the client may tell its peer to send. */
		engine_lock(qp->engine);
		qp_answer_doorbell(qp);
		engine_unlock(qp->engine);
	}
	if (error)
		*bad_wr = wr;
	return error;
}

int post_srq_recv(struct ibv_srq *verbs, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad_wr)
{
	struct engine *engine = engine_of(verbs->context);
	struct srq *srq = srq_of(verbs);
	int error;

	lock_take(&srq->posting);
	error = add_receives(&srq->queue.receives, srq->queue.max_segments, &wr);
	lock_release(&srq->posting);

	/* Pairs with shared_queue_join(). Once this returns, the client may tell a peer to send. */
	atomic_thread_fence(memory_order_seq_cst);
	if (srq->queue.lending) {
		if (!progress_try(&engine->progress))
			engine_lock(engine);
		shared_queue_lend(&srq->queue);
		progress_release(&engine->progress);
	}
	if (error)
		*bad_wr = wr;
	return error;
}
