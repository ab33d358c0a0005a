/* Posting: work requests are checked and copied into the queues, with no allocation. */
#include <string.h>

#include "providers/queues/requester.h"
#include "providers/tandem/qp.h"

_Static_assert(sizeof(struct segment) == sizeof(struct ibv_sge), "copied as they are");
_Static_assert((int)OPERATION_SEND == IBV_WR_SEND &&
		       (int)OPERATION_WRITE_IMMEDIATE == IBV_WR_RDMA_WRITE_WITH_IMM &&
		       (int)OPERATION_READ == IBV_WR_RDMA_READ &&
		       (int)OPERATION_FETCH_ADD == IBV_WR_ATOMIC_FETCH_AND_ADD &&
		       (int)REQUEST_FENCE == IBV_SEND_FENCE &&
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

static int describe_operation(struct request *request, const struct ibv_send_wr *wr)
{
	if ((unsigned int)wr->opcode >= OPERATION_COUNT)
		return wr->opcode <= IBV_WR_DRIVER1 ? EOPNOTSUPP : EINVAL;
	request->operation = wr->opcode;
	if (operation_is_atomic(request->operation)) {
		request->remote_address = wr->wr.atomic.remote_addr;
		request->remote_key = wr->wr.atomic.rkey;
		request->operand = wr->wr.atomic.compare_add;
		request->swap = wr->wr.atomic.swap;
	} else {
		request->remote_address = wr->wr.rdma.remote_addr;
		request->remote_key = wr->wr.rdma.rkey;
		request->operand = wr->imm_data;
	}
	return 0;
}

static int describe(const struct qp *qp, struct request *request, const struct ibv_send_wr *wr)
{
	int error = describe_operation(request, wr);

	if (error || (unsigned int)wr->num_sge > qp->endpoint.capacity.max_send_sge)
		return error ?: EINVAL;
	request->id = wr->wr_id;
	request->length = total_length(wr->sg_list, wr->num_sge);
	request->segment_count = wr->num_sge;
	request->flags = (wr->send_flags & KEPT_FLAGS) | qp->endpoint.signal_all;

	if (!(wr->send_flags & IBV_SEND_INLINE) || operation_expects_answer(request->operation)) {
		copy_segments(request->segments, wr->sg_list, wr->num_sge);
	} else if (request->length <= qp->endpoint.capacity.max_inline_data) {
		request->flags |= REQUEST_INLINE;
		copy_inline((uint8_t *)request->segments, wr->sg_list, wr->num_sge);
	} else {
		return EINVAL;
	}
	return 0;
}

static __attribute__((noinline)) int post_list(struct qp *qp, struct ibv_send_wr *wr,
					       struct ibv_send_wr **bad_wr)
{
	struct log *log = &qp->endpoint.log;
	uint64_t first, next, end;
	int error;

	lock_take(&qp->sending);
	error = qp->state < IBV_QPS_RTS ? EINVAL : 0;
	first = next = log_posted(log);
	end = requester_end_of_room(&qp->endpoint);
	while (wr && !error) {
		error = next < end ? describe(qp, log_at(log, next), wr) : ENOMEM;
		if (!error) {
			next++;
			wr = wr->next;
		}
	}
	log_publish(log, next);
	lock_release(&qp->sending);

	if (next != first)
		progress_ring(&qp->engine->progress, qp->endpoint.number);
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

/* The commonest post, one request with one segment on a busy NIC, goes straight through. */
int post_send(struct ibv_qp *verbs, struct ibv_send_wr *wr, struct ibv_send_wr **bad_wr)
{
	struct qp *qp = qp_of(verbs);
	const struct endpoint *endpoint = &qp->endpoint;
	uint64_t number;

	if (!wr || wr->next || wr->num_sge != 1 || (unsigned int)wr->opcode > IBV_WR_RDMA_READ ||
	    wr->send_flags & ~KEPT_FLAGS || !lock_try(&qp->sending))
		return post_list(qp, wr, bad_wr);
	if (!progress_try(&qp->engine->progress))
		return post_after_all(qp, wr, bad_wr, false);

	number = log_posted(&endpoint->log);
	if (wr->sg_list->length - 1 >= endpoint->direct_size ||
	    !connection_attended(&qp->connection->connection) || number != endpoint->log.next ||
	    number >= requester_end_of_room(endpoint))
		return post_after_all(qp, wr, bad_wr, true);
	endpoint->direct->ops->post_directly(endpoint->direct, wr, number);
	lock_release(&qp->sending);
	progress_release(&qp->engine->progress);
	return 0;
}

static int add_receive(struct qp *qp, const struct ibv_recv_wr *wr)
{
	struct receive *receive = receive_queue_tail(&qp->endpoint.receives);

	if (qp->state == IBV_QPS_RESET ||
	    (unsigned int)wr->num_sge > qp->endpoint.capacity.max_recv_sge)
		return EINVAL;
	if (!receive)
		return ENOMEM;
	receive->id = wr->wr_id;
	receive->length = total_length(wr->sg_list, wr->num_sge);
	receive->segment_count = wr->num_sge;
	copy_segments(receive->segments, wr->sg_list, wr->num_sge);
	receive_queue_post(&qp->endpoint.receives);
	return 0;
}

int post_recv(struct ibv_qp *verbs, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad_wr)
{
	struct qp *qp = qp_of(verbs);
	int error = 0;

	lock_take(&qp->receiving);
	while (wr && !(error = add_receive(qp, wr)))
		wr = wr->next;
	lock_release(&qp->receiving);

	/* Pairs with whoever sets the flag, and then looks at the queue. */
	atomic_thread_fence(memory_order_seq_cst);
	if (qp->endpoint.wants_receives) {
		/* No doorbell: once this returns, the client may tell its peer to send. */
		engine_lock(qp->engine);
		qp_answer_doorbell(qp);
		engine_unlock(qp->engine);
	}
	if (error)
		*bad_wr = wr;
	return error;
}
