/*
 * The extended interface of a queue pair: ibv_wr_start() and its kin. Requests are built in place
 * in the log, and published together or not at all.
 */
#include "providers/tandem/qp.h"

#define UD_OPERATIONS (IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_SEND_WITH_IMM)
#define UC_OPERATIONS \
	(UD_OPERATIONS | IBV_QP_EX_WITH_RDMA_WRITE | IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM)
#define RC_OPERATIONS                                                                   \
	(UC_OPERATIONS | IBV_QP_EX_WITH_RDMA_READ | IBV_QP_EX_WITH_ATOMIC_CMP_AND_SWP | \
	 IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD)

static void start(struct ibv_qp_ex *extended)
{
	struct qp *qp = qp_of(&extended->qp_base);

	lock_take(&qp->sending);
	qp->draft = (struct draft){
		.next = log_posted(&qp->endpoint.log),
		.error = qp->state < IBV_QPS_RTS ? EINVAL : 0,
		.addressed = true,
	};
}

static void abandon(struct ibv_qp_ex *extended)
{
	lock_release(&qp_of(&extended->qp_base)->sending);
}

static int complete(struct ibv_qp_ex *extended)
{
	struct qp *qp = qp_of(&extended->qp_base);
	int error = qp->draft.error ?: qp->draft.addressed ? 0 : EINVAL;

	if (error)
		abandon(extended);
	else
		post_finish(qp, qp->draft.next);
	return error;
}

static void begin(struct ibv_qp_ex *extended, struct ibv_send_wr *wr)
{
	struct qp *qp = qp_of(&extended->qp_base);
	struct draft *draft = &qp->draft;

	if (draft->error)
		return;
	wr->wr_id = extended->wr_id;
	wr->send_flags = extended->wr_flags;
	draft->error = draft->addressed ? post_operation(qp, draft->next++, wr) : EINVAL;
	draft->addressed = !qp_is(qp, IBV_QPT_UD);
}

static void send_plain(struct ibv_qp_ex *extended)
{
	begin(extended, &(struct ibv_send_wr){ .opcode = IBV_WR_SEND });
}

static void send_immediate(struct ibv_qp_ex *extended, __be32 immediate)
{
	begin(extended,
	      &(struct ibv_send_wr){ .opcode = IBV_WR_SEND_WITH_IMM, .imm_data = immediate });
}

static void write_plain(struct ibv_qp_ex *extended, uint32_t key, uint64_t address)
{
	begin(extended,
	      &(struct ibv_send_wr){ .opcode = IBV_WR_RDMA_WRITE, .wr.rdma = { address, key } });
}

static void write_immediate(struct ibv_qp_ex *extended, uint32_t key, uint64_t address,
			    __be32 immediate)
{
	begin(extended, &(struct ibv_send_wr){ .opcode = IBV_WR_RDMA_WRITE_WITH_IMM,
					       .imm_data = immediate,
					       .wr.rdma = { address, key } });
}

static void read_remote(struct ibv_qp_ex *extended, uint32_t key, uint64_t address)
{
	begin(extended,
	      &(struct ibv_send_wr){ .opcode = IBV_WR_RDMA_READ, .wr.rdma = { address, key } });
}

static void compare_swap(struct ibv_qp_ex *extended, uint32_t key, uint64_t address,
			 uint64_t compare, uint64_t swap)
{
	begin(extended, &(struct ibv_send_wr){ .opcode = IBV_WR_ATOMIC_CMP_AND_SWP,
					       .wr.atomic = { address, compare, swap, key } });
}

static void fetch_add(struct ibv_qp_ex *extended, uint32_t key, uint64_t address, uint64_t add)
{
	begin(extended, &(struct ibv_send_wr){ .opcode = IBV_WR_ATOMIC_FETCH_AND_ADD,
					       .wr.atomic = { address, add, 0, key } });
}

/* Whether there is a request for a setter to work on. */
static bool has_request(struct qp *qp)
{
	if (!qp->draft.error && qp->draft.next == log_posted(&qp->endpoint.log))
		qp->draft.error = EINVAL;
	return !qp->draft.error;
}

static void set_payload(struct ibv_qp_ex *extended, size_t count, const struct ibv_sge *list,
			bool is_inline)
{
	struct qp *qp = qp_of(&extended->qp_base);

	if (has_request(qp))
		qp->draft.error = post_segments(qp, qp->draft.next - 1, list, count, is_inline);
}

static void set_segments(struct ibv_qp_ex *extended, size_t count, const struct ibv_sge *list)
{
	set_payload(extended, count, list, false);
}

static void set_segment(struct ibv_qp_ex *extended, uint32_t key, uint64_t address, uint32_t length)
{
	set_segments(extended, 1, &(struct ibv_sge){ address, length, key });
}

/* A list that is too long is refused by its count, before it is read. */
static void set_inline_list(struct ibv_qp_ex *extended, size_t count,
			    const struct ibv_data_buf *buffers)
{
	struct ibv_sge list[MAX_SEGMENTS];

	for (size_t i = 0; i < MIN(count, MAX_SEGMENTS); i++)
		list[i] = (struct ibv_sge){ (uintptr_t)buffers[i].addr,
					    MIN(buffers[i].length, UINT32_MAX), 0 };
	set_payload(extended, count, list, true);
}

static void set_inline(struct ibv_qp_ex *extended, void *bytes, size_t length)
{
	set_inline_list(extended, 1, &(struct ibv_data_buf){ bytes, length });
}

static void set_destination(struct ibv_qp_ex *extended, struct ibv_ah *ah, uint32_t qp_number,
			    uint32_t queue_key)
{
	struct qp *qp = qp_of(&extended->qp_base);

	if (has_request(qp))
		qp->draft.error =
			post_destination(qp, qp->draft.next - 1, ah, qp_number, queue_key);
	qp->draft.addressed = true;
}

static void extend(struct qp *qp)
{
	struct ibv_qp_ex *extended = &qp->verbs.extended;

	abi_extend_qp(&qp->verbs);
	extended->wr_start = start;
	extended->wr_complete = complete;
	extended->wr_abort = abandon;
	extended->wr_send = send_plain;
	extended->wr_send_imm = send_immediate;
	extended->wr_rdma_write = write_plain;
	extended->wr_rdma_write_imm = write_immediate;
	extended->wr_rdma_read = read_remote;
	extended->wr_atomic_cmp_swp = compare_swap;
	extended->wr_atomic_fetch_add = fetch_add;
	extended->wr_set_sge = set_segment;
	extended->wr_set_sge_list = set_segments;
	extended->wr_set_inline_data = set_inline;
	extended->wr_set_inline_data_list = set_inline_list;
	extended->wr_set_ud_addr = set_destination;
}

static int check_extensions(const struct ibv_context *context,
			    const struct ibv_qp_init_attr_ex *init)
{
	uint64_t offered = init->qp_type == IBV_QPT_RC ? RC_OPERATIONS :
			   init->qp_type == IBV_QPT_UC ? UC_OPERATIONS :
							 UD_OPERATIONS;
	uint32_t mask = init->comp_mask;

	if (mask & ~(IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_CREATE_FLAGS |
		     IBV_QP_INIT_ATTR_SEND_OPS_FLAGS) ||
	    (mask & IBV_QP_INIT_ATTR_CREATE_FLAGS && init->create_flags) ||
	    (mask & IBV_QP_INIT_ATTR_SEND_OPS_FLAGS && init->send_ops_flags & ~offered))
		return EOPNOTSUPP;
	return mask & IBV_QP_INIT_ATTR_PD && init->pd && init->pd->context == context ? 0 : EINVAL;
}

struct ibv_qp *create_qp_ex(struct ibv_context *context, struct ibv_qp_init_attr_ex *init)
{
	struct ibv_qp_init_attr plain = {
		.qp_context = init->qp_context,
		.send_cq = init->send_cq,
		.recv_cq = init->recv_cq,
		.srq = init->srq,
		.cap = init->cap,
		.qp_type = init->qp_type,
		.sq_sig_all = init->sq_sig_all,
	};
	int error = check_extensions(context, init);
	struct ibv_qp *verbs = error ? refuse(error) : create_qp(init->pd, &plain);

	if (!verbs)
		return NULL;
	init->cap = plain.cap;
	if (init->comp_mask & IBV_QP_INIT_ATTR_SEND_OPS_FLAGS)
		extend(qp_of(verbs));
	return verbs;
}
