/* A responder that is not ready, not yet connected, or gone. */
#include "tests/verbs/work.h"

/* Codes of min_rnr_timer. */
enum {
	RNR_10_US = 1,
	RNR_41_MS = 24,
	RNR_492_MS = 31
};
enum {
	ENDLESS = 7
};

static void open_with_rnr(struct pair *pair, uint8_t retries, uint8_t timer)
{
	struct options options = defaults;

	options.memory_size = 2 * MIB;
	options.rnr_retry = retries;
	options.min_rnr_timer = timer;
	pair_open(pair, &options);
}

static void endless_retry_waits_and_keeps_the_order(void)
{
	static const uint32_t sizes[] = { 0, 100, MIB };
	struct request requests[1 + OPERATION_COUNT];
	struct pair pair;

	open_with_rnr(&pair, ENDLESS, RNR_10_US);
	for (size_t row = 0; row < ARRAY_SIZE(sizes); row++) {
		name_row("behind a SEND of %u bytes", sizes[row]);
		end_refill(&pair.requester, 0, 2 * MIB);
		request_init(&requests[0], &pair.requester, IBV_WR_SEND, 0, MIB, sizes[row]);
		for (size_t i = 1; i < ARRAY_SIZE(requests); i++)
			request_init(&requests[i], &pair.requester, i - 1, i, 4096 * i, 4096);
		for (size_t i = 0; i < ARRAY_SIZE(requests); i++)
			request_post_send(&requests[i]);
		EXPECT_QUIET(pair.requester.send_cq);
		EXPECT_MEMORY(&pair.responder);
		EXPECT_MEMORY(&pair.requester);

		/* One receive at a time, so that each is missed; an atomic must still run once. */
		for (size_t i = 0; i < ARRAY_SIZE(requests); i++) {
			request_post_receive(&requests[i]);
			EXPECT_SUCCESS(&requests[i]);
		}
	}
	pair_close(&pair);
}

static void waiting_requester_holds_up_nothing_else(void)
{
	struct request waiting;
	struct end one, other;
	struct pair pair;

	open_with_rnr(&pair, ENDLESS, defaults.min_rnr_timer);
	request_init(&waiting, &pair.requester, IBV_WR_SEND, 1, MIB, MIB);
	request_post_send(&waiting);
	EXPECT_WORKING(&pair.responder);

	end_open(&one, pair.context, &defaults);
	end_open(&other, pair.context, &defaults);
	ends_connect(&one, &other);
	EXPECT_WORKING(&one);
	end_close(&one);
	end_close(&other);

	request_post_receive(&waiting);
	EXPECT_SUCCESS(&waiting);
	pair_close(&pair);
}

static void counted_retries_start_afresh_for_each_request(void)
{
	struct request request;
	struct pair pair;

	open_with_rnr(&pair, 2, RNR_492_MS);
	EXPECT_WORKING(&pair.requester);
	for (int id = 0; id < 3; id++) {
		request_init(&request, &pair.requester, IBV_WR_SEND, id, 4096 * id, 100);
		request_post_send(&request);
		EXPECT_QUIET(pair.requester.send_cq);
		request_post_receive(&request);
		EXPECT_SUCCESS(&request);
	}
	pair_close(&pair);
}

static void exhaust_retries(const struct operation *operation, uint8_t retries)
{
	struct request before;
	struct pair pair;
	uint64_t start;

	name_row("%s with %u retries", operation->name, retries);
	open_with_rnr(&pair, retries, RNR_41_MS);
	request_init(&before, &pair.requester, IBV_WR_RDMA_WRITE, 1, 4096, 100);
	request_post(&before);
	start = clock_now();
	post_send(&pair.requester, operation->opcode, 2, 100);
	post_send(&pair.requester, IBV_WR_RDMA_WRITE, 3, 100);

	EXPECT_SUCCESS(&before);
	EXPECT_SEND(&pair.requester, 2, IBV_WC_RNR_RETRY_EXC_ERR);
	REQUIRE_THAT(clock_now() - start >= retries * 40 * MILLISECOND);
	EXPECT_SEND(&pair.requester, 3, IBV_WC_WR_FLUSH_ERR);
	REQUIRE_EQUAL(end_state(&pair.requester), IBV_QPS_ERR);

	/* The responder has done nothing wrong, and the failed message must not come late. */
	post_receive(&pair.responder, 4, 100);
	EXPECT_QUIET(pair.responder.receive_cq);
	REQUIRE_EQUAL(end_state(&pair.responder), IBV_QPS_RTS);
	pair_close(&pair);
}

static void exhausted_retries_fail_the_requester_alone(void)
{
	for_each_operation(operation) {
		if (operation->takes_receive) {
			exhaust_retries(operation, 0);
			exhaust_retries(operation, 3);
		}
	}
}

static void request_may_come_before_the_responder_is_ready(void)
{
	for (enum ibv_qp_state state = IBV_QPS_RESET; state <= IBV_QPS_INIT; state++) {
		for_each_operation(operation) {
			struct options options = defaults;
			struct request request;
			struct pair pair;

			name_row("%s to state %d", operation->name, state);
			/* These are not the retries that it may use up. */
			options.rnr_retry = 0;
			pair_create(&pair, &options);
			end_raise(&pair.responder, state);
			end_raise(&pair.requester, IBV_QPS_RTS);
			request_init(&request, &pair.requester, operation->opcode, 1, 0, 5000);
			request_post_send(&request);
			EXPECT_QUIET(pair.requester.send_cq);
			EXPECT_MEMORY(&pair.responder);

			end_raise(&pair.responder, IBV_QPS_INIT);
			request_post_receive(&request);
			end_move(&pair.responder, IBV_QPS_RTR);
			EXPECT_SUCCESS(&request);
			/* A NIC serves a plain WRITE or READ without Tandem's noticing. */
			if (!device_is_nic() || operation->takes_receive || is_atomic(operation))
				EXPECT_EVENT(pair.context, IBV_EVENT_COMM_EST, pair.responder.qp);
			pair_close(&pair);
		}
	}
}

static void expect_retries_to_run_out(struct pair *pair)
{
	EXPECT_SEND(&pair->requester, 1, IBV_WC_RETRY_EXC_ERR);
	EXPECT_SEND(&pair->requester, 2, IBV_WC_WR_FLUSH_ERR);
	REQUIRE_EQUAL(end_state(&pair->requester), IBV_QPS_ERR);
	pair_close(pair);
}

static void fail_qp(struct end *end)
{
	end_move(end, IBV_QPS_ERR);
}

static void reset_qp(struct end *end)
{
	end_move(end, IBV_QPS_RESET);
}

static void lose_responder(void (*lose)(struct end *end))
{
	static const char *const moments[] = { "before any traffic", "while idle", "during RNR" };

	for (size_t moment = 0; moment < ARRAY_SIZE(moments); moment++) {
		struct pair pair;

		name_row("%s", moments[moment]);
		pair_open(&pair, &defaults);
		if (moment > 0)
			EXPECT_WORKING(&pair.requester);
		if (moment < 2)
			lose(&pair.responder);
		post_send(&pair.requester, IBV_WR_SEND, 1, 100);
		post_send(&pair.requester, IBV_WR_RDMA_READ, 2, 100);
		if (moment == 2) {
			EXPECT_QUIET(pair.requester.send_cq);
			lose(&pair.responder);
		}
		expect_retries_to_run_out(&pair);
	}
}

static void destroyed_responder_exhausts_the_retries(void)
{
	lose_responder(end_destroy_qp);
}

static void failed_responder_exhausts_the_retries(void)
{
	lose_responder(fail_qp);
}

static void reset_responder_exhausts_the_retries(void)
{
	lose_responder(reset_qp);
}

static void responder_that_never_connects_exhausts_the_retries(void)
{
	struct pair pair;

	pair_create(&pair, &defaults);
	end_move(&pair.responder, IBV_QPS_INIT);
	end_raise(&pair.requester, IBV_QPS_RTS);
	post_send(&pair.requester, IBV_WR_RDMA_WRITE, 1, 100);
	post_send(&pair.requester, IBV_WR_RDMA_WRITE, 2, 100);
	expect_retries_to_run_out(&pair);
}

static void responder_with_a_new_peer_ignores_the_old_one(void)
{
	struct pair pair;
	struct end third;

	pair_open(&pair, &defaults);
	EXPECT_WORKING(&pair.requester);
	reset_qp(&pair.responder);
	end_open(&third, pair.context, &defaults);
	ends_connect(&third, &pair.responder);

	end_refill(&pair.requester, 0, 100);
	post_send(&pair.requester, IBV_WR_RDMA_WRITE, 1, 100);
	post_send(&pair.requester, IBV_WR_ATOMIC_FETCH_AND_ADD, 2, 8);
	EXPECT_WORKING(&third);
	end_close(&third);
	expect_retries_to_run_out(&pair);
}

/* Hardware cannot tell either, and clients that tear down in any order rely on it. */
static void idle_end_does_not_notice_that_its_peer_is_gone(void)
{
	struct pair pair;

	pair_open(&pair, &defaults);
	EXPECT_WORKING(&pair.requester);
	post_receive(&pair.responder, 1, 100);
	end_destroy_qp(&pair.requester);
	EXPECT_QUIET(pair.responder.receive_cq);
	REQUIRE_EQUAL(end_state(&pair.responder), IBV_QPS_RTS);
	pair_close(&pair);
}

static void send_succeeds_though_the_responder_leaves_right_after_receiving(void)
{
	for (int round = 0; round < 100; round++) {
		struct pair pair;

		name_row("round %d", round);
		pair_open(&pair, &defaults);
		post_receive(&pair.responder, 1, 0);
		post_send(&pair.requester, IBV_WR_SEND, 1, 0);
		EXPECT_RECEIVE(&pair.responder, 1, IBV_WC_SUCCESS);
		(round % 2 ? end_destroy_qp : fail_qp)(&pair.responder);
		EXPECT_SEND(&pair.requester, 1, IBV_WC_SUCCESS);
		pair_close(&pair);
	}
}

static const struct test_case cases[] = {
	TEST_CASE(endless_retry_waits_and_keeps_the_order),
	TEST_CASE(waiting_requester_holds_up_nothing_else),
	TEST_CASE(counted_retries_start_afresh_for_each_request),
	TEST_CASE(exhausted_retries_fail_the_requester_alone),
	TEST_CASE(request_may_come_before_the_responder_is_ready),
	TEST_CASE(destroyed_responder_exhausts_the_retries),
	TEST_CASE(failed_responder_exhausts_the_retries),
	TEST_CASE(reset_responder_exhausts_the_retries),
	TEST_CASE(responder_that_never_connects_exhausts_the_retries),
	TEST_CASE(responder_with_a_new_peer_ignores_the_old_one),
	TEST_CASE(idle_end_does_not_notice_that_its_peer_is_gone),
	TEST_CASE(send_succeeds_though_the_responder_leaves_right_after_receiving),
};

int main(int argc, char **argv)
{
	return verbs_main(argc, argv, cases, ARRAY_SIZE(cases));
}
