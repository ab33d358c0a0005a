#include "bench/nic/side.h"

#include <valgrind/callgrind.h>

#include "tests/lab/plain.h"

#define GID_INDEX 3
#define SEND_DEPTH 512
#define RECEIVE_DEPTH 256
#define CQ_DEPTH 1024
#define INLINE_ROOM 64
#define LONGEST_POLL 16
#define NCCL_POLL 4
#define READS 16
#define ACCESS                                                                       \
	(IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ | \
	 IBV_ACCESS_REMOTE_ATOMIC)

#define COUNTED(side, result, call)               \
	do {                                      \
		if ((side)->counted)              \
			CALLGRIND_TOGGLE_COLLECT; \
		(result) = (call);                \
		if ((side)->counted)              \
			CALLGRIND_TOGGLE_COLLECT; \
	} while (0)

static void post_receives(struct side *side, unsigned int count)
{
	struct ibv_sge room = { (uintptr_t)side->target, 16 * KIB, side->mr->lkey };
	struct ibv_recv_wr *refused, list[RECEIVE_LIST];
	int error;

	for (unsigned int i = 0; i < count; i++)
		list[i] = (struct ibv_recv_wr){ .wr_id = true,
						.next = i + 1 < count ? &list[i + 1] : NULL,
						.sg_list = &room,
						.num_sge = side->shape->client != CLIENT_NCCL };
	if (side->qp->srq)
		COUNTED(side, error, ibv_post_srq_recv(side->qp->srq, list, &refused));
	else
		COUNTED(side, error, ibv_post_recv(side->qp, list, &refused));
	NEED(!error);
}

static void open_side(struct side *side, struct ibv_pd *pd)
{
	const struct shape *shape = side->shape;
	struct ibv_srq_init_attr shared = { .attr = { .max_wr = RECEIVE_DEPTH, .max_sge = 1 } };
	struct ibv_qp_init_attr_ex init = {
		.send_cq = ibv_create_cq(pd->context, CQ_DEPTH, NULL, NULL, 0),
		.srq = shape->shared ? ibv_create_srq(pd, &shared) : NULL,
		.cap = { SEND_DEPTH, RECEIVE_DEPTH, MAX(side->part->requests[0].segments, 1), 1,
			 INLINE_ROOM },
		.qp_type = IBV_QPT_RC,
		.comp_mask = IBV_QP_INIT_ATTR_PD |
			     (shape->extended ? IBV_QP_INIT_ATTR_SEND_OPS_FLAGS : 0),
		.pd = pd,
		.send_ops_flags = IBV_QP_EX_WITH_RDMA_WRITE,
	};

	if (shape->client == CLIENT_UCX)
		init.cap.max_send_sge = MOST_SEGMENTS;
	init.recv_cq = shape->client == CLIENT_NCCL ?
			       init.send_cq :
			       ibv_create_cq(pd->context, CQ_DEPTH, NULL, NULL, 0);
	side->source = aligned_alloc(4 * KIB, 2 * LARGE);
	NEED(side->source && init.send_cq && init.recv_cq && !init.srq == !shape->shared);
	side->target = side->source + LARGE;
	side->mr = ibv_reg_mr(pd, side->source, 2 * LARGE, ACCESS);
	side->qp = ibv_create_qp_ex(pd->context, &init);
	NEED(side->mr && side->qp);
}

static void connect_side(struct side *side)
{
	struct ibv_qp *qp = side->qp;
	struct ibv_qp_attr attributes = {
		.qp_state = IBV_QPS_INIT,
		.port_num = 1,
		.qp_access_flags = ACCESS,
		.path_mtu = IBV_MTU_1024,
		.dest_qp_num = side->peer->qp->qp_num,
		.max_rd_atomic = READS,
		.max_dest_rd_atomic = READS,
		.min_rnr_timer = 1,
		.timeout = 20,
		.retry_cnt = 7,
		.rnr_retry = 7,
		.ah_attr = { .is_global = 1,
			     .port_num = 1,
			     .grh = { .sgid_index = GID_INDEX, .hop_limit = 1 } },
	};

	NEED(!ibv_query_gid(qp->context, 1, GID_INDEX, &attributes.ah_attr.grh.dgid));
	NEED(!ibv_modify_qp(qp, &attributes,
			    IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS));
	for (unsigned int i = 0; i < RECEIVE_DEPTH / RECEIVE_LIST; i++)
		post_receives(side, RECEIVE_LIST);
	plain_enable(qp, attributes);
}

void sides_connect(struct side *near, struct side *far, struct ibv_pd *pd,
		   const struct shape *shape)
{
	*near = (struct side){ .shape = shape, .part = &shape->near, .peer = far };
	*far = (struct side){ .shape = shape, .part = &shape->far, .peer = near };
	open_side(near, pd);
	open_side(far, pd);
	connect_side(near);
	connect_side(far);
}

void side_close(struct side *side)
{
	struct ibv_cq *send_cq = side->qp->send_cq, *receive_cq = side->qp->recv_cq;
	struct ibv_srq *srq = side->qp->srq;

	NEED(!ibv_destroy_qp(side->qp) && (!srq || !ibv_destroy_srq(srq)));
	NEED(!ibv_destroy_cq(send_cq) && (receive_cq == send_cq || !ibv_destroy_cq(receive_cq)));
	NEED(!ibv_dereg_mr(side->mr));
	free(side->source);
}

static int post_extended(struct ibv_qp_ex *qp, const struct ibv_send_wr *wr)
{
	ibv_wr_start(qp);
	for (; wr; wr = wr->next) {
		qp->wr_id = wr->wr_id;
		qp->wr_flags = wr->send_flags;
		ibv_wr_rdma_write(qp, wr->wr.rdma.rkey, wr->wr.rdma.remote_addr);
		if (wr->send_flags & IBV_SEND_INLINE)
			ibv_wr_set_inline_data(qp, (void *)wr->sg_list->addr, wr->sg_list->length);
		else
			ibv_wr_set_sge(qp, wr->sg_list->lkey, wr->sg_list->addr,
				       wr->sg_list->length);
	}
	return ibv_wr_complete(qp);
}

static struct ibv_send_wr work_request(const struct side *side, const struct request *request,
				       struct ibv_sge *segments)
{
	bool fetches = request->opcode == IBV_WR_RDMA_READ ||
		       request->opcode == IBV_WR_ATOMIC_FETCH_AND_ADD;
	uintptr_t local = (uintptr_t)(fetches ? side->target : side->source);
	uintptr_t remote = (uintptr_t)(fetches ? side->peer->source : side->peer->target);
	struct ibv_send_wr wr = { .sg_list = segments,
				  .num_sge = request->segments,
				  .opcode = request->opcode,
				  .send_flags = request->flags,
				  .wr.rdma = { remote, side->peer->mr->rkey } };

	for (unsigned int i = 0; i < request->segments; i++) {
		uint32_t length = request->length / request->segments;

		segments[i] = (struct ibv_sge){ local + i * length, length, side->mr->lkey };
	}
	if (request->opcode == IBV_WR_ATOMIC_FETCH_AND_ADD)
		wr.wr.atomic = (typeof(wr.wr.atomic)){ remote, 1, 0, side->peer->mr->rkey };
	if (request->signal_every && side->messages % request->signal_every == 0)
		wr.send_flags |= IBV_SEND_SIGNALED;
	return wr;
}

void side_post(struct side *side)
{
	const struct shape *shape = side->shape;
	struct ibv_qp_ex *extended = shape->extended ? ibv_qp_to_qp_ex(side->qp) : NULL;
	struct ibv_sge segments[MOST_REQUESTS][MOST_SEGMENTS] = { 0 };
	struct ibv_send_wr *refused, list[MOST_REQUESTS];
	unsigned int count = side->part->count;
	int error;

	side->peer->receives_due += part_receives(side->part);
	for (unsigned int i = 0; i < count; i++) {
		list[i] = work_request(side, &side->part->requests[i], segments[i]);
		list[i].next = shape->listed && i + 1 < count ? &list[i + 1] : NULL;
		side->sends_due += !!(list[i].send_flags & IBV_SEND_SIGNALED);
	}
	side->messages++;
	for (unsigned int i = 0; i < count; i += shape->listed ? count : 1) {
		if (extended)
			COUNTED(side, error, post_extended(extended, &list[i]));
		else
			COUNTED(side, error, ibv_post_send(side->qp, &list[i], &refused));
		NEED(!error);
	}
}

static bool poll_once(struct side *side, struct ibv_cq *cq)
{
	unsigned int list = side->shape->listed_receives ? RECEIVE_LIST : 1;
	int got, most = side->shape->client == CLIENT_NCCL ? NCCL_POLL : LONGEST_POLL;
	struct ibv_wc wc[LONGEST_POLL];

	COUNTED(side, got, ibv_poll_cq(cq, most, wc));
	NEED(got >= 0);
	for (int i = 0; i < got; i++) {
		unsigned int *due = wc[i].wr_id ? &side->receives_due : &side->sends_due;

		if (wc[i].status || !*due)
			errx(EXIT_FAILURE, "%s: a completion is %s", side->shape->name,
			     wc[i].status ? ibv_wc_status_str(wc[i].status) : "one too many");
		--*due;
		side->receives_used += wc[i].wr_id;
	}
	for (; side->receives_used >= list; side->receives_used -= list)
		post_receives(side, list);
	return got;
}

bool side_poll(struct side *side)
{
	struct ibv_cq *send_cq = side->qp->send_cq, *receive_cq = side->qp->recv_cq;
	bool only_receives = !side->part->count && side->receives_due, any = false;

	if (send_cq == receive_cq)
		return poll_once(side, send_cq);
	if (side->receives_due || side->shape->client == CLIENT_UCX)
		any = poll_once(side, receive_cq);
	return (!only_receives && poll_once(side, send_cq)) || any;
}
