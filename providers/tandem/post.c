/* Posting: work requests are checked and copied into the queues, with no allocation. */
#include <string.h>

#include "providers/tandem/qp.h"

_Static_assert(sizeof(struct segment) == sizeof(struct ibv_sge), "copied as they are");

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
	static const uint8_t operations[] = {
		[IBV_WR_RDMA_WRITE] = OPERATION_WRITE,
		[IBV_WR_RDMA_WRITE_WITH_IMM] = OPERATION_WRITE_IMMEDIATE,
		[IBV_WR_SEND] = OPERATION_SEND,
		[IBV_WR_SEND_WITH_IMM] = OPERATION_SEND_IMMEDIATE,
		[IBV_WR_RDMA_READ] = OPERATION_READ,
		[IBV_WR_ATOMIC_CMP_AND_SWP] = OPERATION_COMPARE_SWAP,
		[IBV_WR_ATOMIC_FETCH_AND_ADD] = OPERATION_FETCH_ADD,
	};

	if ((unsigned int)wr->opcode >= ARRAY_SIZE(operations))
		return wr->opcode <= IBV_WR_DRIVER1 ? EOPNOTSUPP : EINVAL;
	request->operation = operations[wr->opcode];
	if (operation_is_atomic(request->operation)) {
		request->remote_address = wr->wr.atomic.remote_addr;
		request->remote_key = wr->wr.atomic.rkey;
		request->operand = wr->wr.atomic.compare_add;
		request->swap = wr->wr.atomic.swap;
	} else {
		bool one_sided = !operation_is_send(request->operation);
		bool immediate = wr->opcode == IBV_WR_SEND_WITH_IMM ||
				 wr->opcode == IBV_WR_RDMA_WRITE_WITH_IMM;

		/* What the operation does not use may be anything, and is not for the wire. */
		request->remote_address = one_sided ? wr->wr.rdma.remote_addr : 0;
		request->remote_key = one_sided ? wr->wr.rdma.rkey : 0;
		request->operand = immediate ? wr->imm_data : 0;
		request->swap = 0;
	}
	return 0;
}

static int describe(const struct qp *qp, struct request *request, const struct ibv_send_wr *wr)
{
	int error = describe_operation(request, wr);

	if (error || (unsigned int)wr->num_sge > qp->capacity.max_send_sge)
		return error ?: EINVAL;
	request->id = wr->wr_id;
	request->length = total_length(wr->sg_list, wr->num_sge);
	request->segment_count = wr->num_sge;
	request->flags =
		(qp->signal_all || wr->send_flags & IBV_SEND_SIGNALED ? REQUEST_SIGNALED : 0) |
		(wr->send_flags & IBV_SEND_SOLICITED ? REQUEST_SOLICITED : 0) |
		(wr->send_flags & IBV_SEND_FENCE ? REQUEST_FENCE : 0);

	if (!(wr->send_flags & IBV_SEND_INLINE) || operation_expects_answer(request->operation)) {
		copy_segments(request->segments, wr->sg_list, wr->num_sge);
	} else if (request->length <= qp->capacity.max_inline_data) {
		request->flags |= REQUEST_INLINE;
		copy_inline((uint8_t *)request->segments, wr->sg_list, wr->num_sge);
	} else {
		return EINVAL;
	}
	return 0;
}

int post_send(struct ibv_qp *verbs, struct ibv_send_wr *wr, struct ibv_send_wr **bad_wr)
{
	struct qp *qp = qp_of(verbs);
	struct log *log = &qp->endpoint.log;
	uint64_t first, next, end;
	int error;

	pthread_mutex_lock(&qp->sending);
	error = qp->state < IBV_QPS_RTS ? EINVAL : 0;
	first = next = log_posted(log);
	/* Pairs with completion_queue_take(). */
	end = atomic_load_explicit(&qp->endpoint.retired, memory_order_acquire) +
	      qp->capacity.max_send_wr;
	while (wr && !error) {
		error = next < end ? describe(qp, log_at(log, next), wr) : ENOMEM;
		if (!error) {
			next++;
			wr = wr->next;
		}
	}
	log_publish(log, next);
	pthread_mutex_unlock(&qp->sending);

	if (next != first)
		progress_ring(&qp->engine->progress, verbs->qp_num);
	if (error)
		*bad_wr = wr;
	return error;
}

static int add_receive(struct qp *qp, const struct ibv_recv_wr *wr)
{
	struct receive *receive = receive_queue_tail(&qp->endpoint.receives);

	if (qp->state == IBV_QPS_RESET || (unsigned int)wr->num_sge > qp->capacity.max_recv_sge)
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

	pthread_mutex_lock(&qp->receiving);
	while (wr && !(error = add_receive(qp, wr)))
		wr = wr->next;
	pthread_mutex_unlock(&qp->receiving);

	/* Pairs with qp_enter_error(). */
	atomic_thread_fence(memory_order_seq_cst);
	if (qp->state == IBV_QPS_ERR)
		progress_ring(&qp->engine->progress, verbs->qp_num);
	if (error)
		*bad_wr = wr;
	return error;
}
