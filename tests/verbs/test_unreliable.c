/* UC: what cannot be delivered is dropped, and the sender does not learn of it. */
#include "tests/verbs/work.h"

static void open_unreliable(struct pair *pair)
{
	struct options options = defaults;

	options.type = IBV_QPT_UC;
	options.memory_size = MIB;
	pair_open(pair, &options);
}

static void sends_and_writes_work_and_nothing_else(void)
{
	struct ibv_qp_attr retries = { .min_rnr_timer = 1 };
	struct request request;
	struct ibv_send_wr *bad;
	struct pair pair;

	open_unreliable(&pair);
	EXPECT_WORKING(&pair.requester);
	for_each_operation(operation) {
		end_refill(&pair.requester, 0, MIB);
		request_init(&request, &pair.requester, operation->opcode, 1, 0, MIB);
		if (operation->writes_locally)
			REQUIRE_EQUAL(ibv_post_send(pair.requester.qp, &request.send, &bad),
				      EINVAL);
		else
			CARRY_OUT(&request);
	}
	REQUIRE_EQUAL(ibv_modify_qp(pair.requester.qp, &retries, IBV_QP_MIN_RNR_TIMER), EINVAL);
	pair_close(&pair);
}

static void a_message_without_a_receive_is_dropped(void)
{
	static const uint32_t sizes[] = { 0, 100, MIB };
	struct pair pair;

	open_unreliable(&pair);
	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
		post_send(&pair.requester, IBV_WR_SEND, i, sizes[i]);
		EXPECT_SEND(&pair.requester, i, IBV_WC_SUCCESS);
		EXPECT_QUIET(pair.responder.receive_cq);
		EXPECT_MEMORY(&pair.responder);
		EXPECT_WORKING(&pair.requester);
	}
	pair_close(&pair);
}

static void a_write_with_a_bad_key_is_dropped(void)
{
	struct request request;
	struct pair pair;

	open_unreliable(&pair);
	request_init(&request, &pair.requester, IBV_WR_RDMA_WRITE, 1, 0, MIB);
	request.send.wr.rdma.rkey ^= 0x5500;
	request_post(&request);
	EXPECT_SEND(&pair.requester, 1, IBV_WC_SUCCESS);
	EXPECT_WORKING(&pair.requester);
	pair_close(&pair);
}

static void sends_to_a_queue_pair_that_is_gone_succeed(void)
{
	struct pair pair;

	open_unreliable(&pair);
	EXPECT_WORKING(&pair.requester);
	end_destroy_qp(&pair.responder);
	for (uint64_t id = 0; id < 300; id++) {
		post_send(&pair.requester, IBV_WR_SEND, id, 100);
		EXPECT_SEND(&pair.requester, id, IBV_WC_SUCCESS);
	}
	REQUIRE_EQUAL(end_state(&pair.requester), IBV_QPS_RTS);
	pair_close(&pair);
}

static void a_send_to_a_queue_pair_that_is_not_ready_succeeds(void)
{
	struct options options = defaults;
	struct pair pair;

	options.type = IBV_QPT_UC;
	pair_create(&pair, &options);
	end_raise(&pair.requester, IBV_QPS_RTS);
	post_send(&pair.requester, IBV_WR_RDMA_WRITE, 1, 100);
	EXPECT_SEND(&pair.requester, 1, IBV_WC_SUCCESS);
	end_raise(&pair.responder, IBV_QPS_RTS);
	EXPECT_WORKING(&pair.responder);
	EXPECT_WORKING(&pair.requester);
	pair_close(&pair);
}

static void one_end_may_be_reset_and_connected_again(void)
{
	struct pair pair;

	open_unreliable(&pair);
	for (int round = 0; round < 3; round++) {
		EXPECT_WORKING(&pair.responder);
		EXPECT_WORKING(&pair.requester);
		end_move(&pair.responder, IBV_QPS_RESET);
		if (round) {
			post_send(&pair.requester, IBV_WR_SEND, 1, 100);
			EXPECT_SEND(&pair.requester, 1, IBV_WC_SUCCESS);
		}
		end_raise(&pair.responder, IBV_QPS_RTS);
	}
	pair_close(&pair);
}

static void a_local_error_is_reported(void)
{
	struct request request;
	struct pair pair;

	open_unreliable(&pair);
	request_init(&request, &pair.requester, IBV_WR_SEND, 1, 0, 100);
	request.local[0].lkey ^= 0x5500;
	request_post_send(&request);
	EXPECT_SEND(&pair.requester, 1, IBV_WC_LOC_PROT_ERR);
	pair_close(&pair);
}

static const struct test_case cases[] = {
	TEST_CASE(sends_and_writes_work_and_nothing_else),
	TEST_CASE(a_message_without_a_receive_is_dropped),
	TEST_CASE(a_write_with_a_bad_key_is_dropped),
	TEST_CASE(sends_to_a_queue_pair_that_is_gone_succeed),
	TEST_CASE(a_send_to_a_queue_pair_that_is_not_ready_succeeds),
	TEST_CASE(one_end_may_be_reset_and_connected_again),
	TEST_CASE(a_local_error_is_reported),
};

int main(int argc, char **argv)
{
	return verbs_main(argc, argv, cases, ARRAY_SIZE(cases));
}
