/* The extended interfaces of queue pairs and completion queues. */
#include "tests/verbs/extended.h"
#include "tests/verbs/work.h"

#define SENDS (IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_SEND_WITH_IMM)
#define EVERYTHING                                                                \
	(SENDS | IBV_QP_EX_WITH_RDMA_WRITE | IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM | \
	 IBV_QP_EX_WITH_RDMA_READ | IBV_QP_EX_WITH_ATOMIC_CMP_AND_SWP |           \
	 IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD)

static struct ibv_qp_ex *open_extended(struct pair *pair, enum ibv_qp_type type)
{
	struct options options = defaults;
	struct ibv_qp_ex *qp;

	options.type = type;
	options.extended = type == IBV_QPT_RC ? EVERYTHING : SENDS;
	pair_open(pair, &options);
	qp = ibv_qp_to_qp_ex(pair->requester.qp);
	REQUIRE(qp);
	return qp;
}

static void build(struct ibv_qp_ex *qp, const struct ibv_send_wr *wr)
{
	qp->wr_id = wr->wr_id;
	qp->wr_flags = wr->send_flags;
	build_operation(qp, wr);
	ibv_wr_set_sge(qp, wr->sg_list->lkey, wr->sg_list->addr, wr->sg_list->length);
}

static void every_operation_goes_in_one_batch(void)
{
	struct request requests[OPERATION_COUNT];
	struct pair pair;
	struct ibv_qp_ex *qp = open_extended(&pair, IBV_QPT_RC);

	ibv_wr_start(qp);
	for (size_t i = 0; i < OPERATION_COUNT; i++) {
		request_init(&requests[i], &pair.requester, i, i, i * KIB, 1000);
		request_post_receive(&requests[i]);
		build(qp, &requests[i].send);
	}
	REQUIRE_OK(ibv_wr_complete(qp));
	for (size_t i = 0; i < OPERATION_COUNT; i++)
		EXPECT_SUCCESS(&requests[i]);
	EXPECT_WORKING(&pair.requester);
	pair_close(&pair);
}

static void inline_data_is_copied_when_it_is_set(void)
{
	struct request request;
	struct pair pair;
	struct ibv_qp_ex *qp = open_extended(&pair, IBV_QPT_RC);
	uint8_t bytes[300];

	request_init(&request, &pair.requester, IBV_WR_SEND, 1, 0, sizeof(bytes));
	request_post_receive(&request);
	memcpy(bytes, pair.requester.expected, sizeof(bytes));
	ibv_wr_start(qp);
	qp->wr_id = 1;
	qp->wr_flags = IBV_SEND_SIGNALED;
	ibv_wr_send(qp);
	ibv_wr_set_inline_data_list(
		qp, 2, (struct ibv_data_buf[]){ { bytes, 100 }, { bytes + 100, 200 } });
	fill(bytes, sizeof(bytes));
	REQUIRE_OK(ibv_wr_complete(qp));
	EXPECT_SUCCESS(&request);
	pair_close(&pair);
}

static void a_batch_that_fails_or_is_aborted_has_no_effect(void)
{
	struct request request;
	struct pair pair;
	struct ibv_qp_ex *qp = open_extended(&pair, IBV_QPT_RC);
	const struct ibv_qp_cap *cap = &pair.requester.options.cap;

	request_init(&request, &pair.requester, IBV_WR_RDMA_WRITE, 1, 8 * KIB, 100);
	ibv_wr_start(qp);
	build(qp, &request.send);
	ibv_wr_abort(qp);

	ibv_wr_start(qp);
	for (uint32_t i = 0; i <= cap->max_send_wr; i++)
		build(qp, &request.send);
	REQUIRE_EQUAL(ibv_wr_complete(qp), ENOMEM);

	ibv_wr_start(qp);
	build(qp, &request.send);
	ibv_wr_send(qp);
	ibv_wr_set_inline_data(qp, pair.requester.expected, cap->max_inline_data + 1);
	REQUIRE_EQUAL(ibv_wr_complete(qp), EINVAL);

	ibv_wr_start(qp);
	ibv_wr_set_sge_list(qp, 1, request.local);
	REQUIRE_EQUAL(ibv_wr_complete(qp), EINVAL);

	EXPECT_WORKING(&pair.requester);
	pair_close(&pair);
}

static void datagrams_need_an_address_and_are_polled_field_by_field(void)
{
	struct ibv_cq_init_attr_ex attributes = { .cqe = 8, .wc_flags = IBV_WC_STANDARD_FLAGS };
	struct ibv_poll_cq_attr poll = { 0 };
	struct request request;
	struct pair pair;
	struct ibv_qp_ex *qp = open_extended(&pair, IBV_QPT_UD);
	struct ibv_cq_ex *cq = ibv_create_cq_ex(pair.context, &attributes);
	struct ibv_ah_attr address = end_address(&pair.responder);
	struct ibv_ah *ah = ibv_create_ah(pair.requester.pd, &address);

	REQUIRE(cq && ah);
	end_replace_qp(&pair.responder, ibv_cq_ex_to_cq(cq));
	end_raise(&pair.responder, IBV_QPS_RTS);
	REQUIRE(!ibv_qp_to_qp_ex(pair.responder.qp));
	REQUIRE_EQUAL(ibv_start_poll(cq, &poll), ENOENT);

	request_init(&request, &pair.requester, IBV_WR_SEND_WITH_IMM, 5, 0, 10);
	post_receive(&pair.responder, 6, 50);
	post_receive(&pair.responder, 7, 50);
	ibv_wr_start(qp);
	build(qp, &request.send);
	REQUIRE_EQUAL(ibv_wr_complete(qp), EINVAL);
	ibv_wr_start(qp);
	build(qp, &request.send);
	ibv_wr_set_ud_addr(qp, ah, pair.responder.qp->qp_num, QUEUE_KEY);
	REQUIRE_OK(ibv_wr_complete(qp));
	EXPECT_SEND(&pair.requester, 5, IBV_WC_SUCCESS);

	AWAIT(ibv_start_poll(cq, &poll) == 0);
	REQUIRE(cq->wr_id == 6 && cq->status == IBV_WC_SUCCESS);
	REQUIRE_EQUAL(ibv_wc_read_opcode(cq), IBV_WC_RECV);
	REQUIRE_EQUAL(ibv_wc_read_byte_len(cq), 50);
	REQUIRE_EQUAL(ibv_wc_read_imm_data(cq), request.send.imm_data);
	REQUIRE_EQUAL(ibv_wc_read_wc_flags(cq), IBV_WC_GRH | IBV_WC_WITH_IMM);
	REQUIRE_EQUAL(ibv_wc_read_qp_num(cq), pair.responder.qp->qp_num);
	REQUIRE_EQUAL(ibv_wc_read_src_qp(cq), pair.requester.qp->qp_num);
	REQUIRE_EQUAL(ibv_next_poll(cq), ENOENT);
	end_move(&pair.responder, IBV_QPS_ERR);
	REQUIRE_OK(ibv_next_poll(cq));
	REQUIRE(cq->wr_id == 7 && cq->status == IBV_WC_WR_FLUSH_ERR);
	ibv_end_poll(cq);

	memcpy(pair.responder.expected, pair.responder.memory.bytes, 40);
	memcpy(pair.responder.expected + 40, pair.requester.expected, 10);
	end_destroy_qp(&pair.responder);
	REQUIRE_OK(ibv_destroy_cq(ibv_cq_ex_to_cq(cq)));
	REQUIRE_OK(ibv_destroy_ah(ah));
	pair_close(&pair);
}

static void what_is_not_offered_is_refused(void)
{
	struct ibv_cq_init_attr_ex stamped = { .cqe = 8,
					       .wc_flags = IBV_WC_EX_WITH_COMPLETION_TIMESTAMP };
	struct pair pair;
	struct ibv_qp_init_attr_ex init;

	pair_create(&pair, &defaults);
	REQUIRE_REFUSED(ibv_create_cq_ex(pair.context, &stamped), EOPNOTSUPP);
	init = (struct ibv_qp_init_attr_ex){
		.send_cq = pair.requester.send_cq,
		.recv_cq = pair.requester.receive_cq,
		.qp_type = IBV_QPT_RC,
		.comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
		.pd = pair.requester.pd,
		.send_ops_flags = IBV_QP_EX_WITH_BIND_MW,
	};
	REQUIRE_REFUSED(ibv_create_qp_ex(pair.context, &init), EOPNOTSUPP);
	init.qp_type = IBV_QPT_UC;
	init.send_ops_flags = IBV_QP_EX_WITH_RDMA_READ;
	REQUIRE_REFUSED(ibv_create_qp_ex(pair.context, &init), EOPNOTSUPP);
	pair_close(&pair);
}

static const struct test_case cases[] = {
	TEST_CASE(every_operation_goes_in_one_batch),
	TEST_CASE(inline_data_is_copied_when_it_is_set),
	TEST_CASE(a_batch_that_fails_or_is_aborted_has_no_effect),
	TEST_CASE(datagrams_need_an_address_and_are_polled_field_by_field),
	TEST_CASE(what_is_not_offered_is_refused),
};

int main(int argc, char **argv)
{
	return verbs_main(argc, argv, cases, ARRAY_SIZE(cases));
}
