/* Shared receive queues. */
#include "tests/verbs/work.h"

/* The size of a staged channel's buffers. */
#define PART (12 * KIB)

/* Only the responder has one. */
static void open_with(struct pair *pair, struct options options)
{
	pair_create(pair, &options);
	options.with_srq = true;
	end_close(&pair->responder);
	end_open(&pair->responder, pair->context, &options);
	ends_connect(&pair->requester, &pair->responder);
}

static void open_shared(struct pair *pair, size_t memory_size)
{
	struct options options = defaults;

	options.memory_size = memory_size;
	open_with(pair, options);
}

static void messages_of_every_size_arrive_whole(void)
{
	static const uint32_t sizes[] = { 0,	    1,	      PART - 1,	 PART,
					  PART + 1, 2 * PART, 40 * PART, MIB + 3 };
	struct request request;
	struct pair pair;

	open_shared(&pair, 2 * MIB);
	EXPECT_WORKING(&pair.requester);
	for_each_operation(operation) {
		for (size_t i = 0; operation->takes_receive && i < ARRAY_SIZE(sizes); i++) {
			uint32_t size = sizes[i], third = size / 3;

			name_row("%s of %u bytes", operation->name, size);
			end_refill(&pair.requester, 0, size + 64);
			request_init(&request, &pair.requester, operation->opcode, i, 5, size);
			request.local[0] = piece(&pair.requester.memory, 1, third);
			request.local[1] = piece(&pair.requester.memory, third + 9, size - third);
			request.send.num_sge = 2;
			if (!operation->remote_right) {
				request.remote[0].length -= third;
				request.remote[1] =
					piece(&pair.responder.memory, size + 7, third + 1);
				request.receive.num_sge = 2;
			}
			CARRY_OUT(&request);
		}
	}
	pair_close(&pair);
}

static void a_send_queue_of_one_carries_a_long_message(void)
{
	struct options options = defaults;
	struct request request;
	struct pair pair;

	options.with_srq = true;
	options.memory_size = MIB;
	options.cap.max_send_wr = 1;
	pair_open(&pair, &options);
	request_init(&request, &pair.requester, IBV_WR_SEND_WITH_IMM, 1, 0, MIB);
	CARRY_OUT(&request);
	pair_close(&pair);
}

static void the_receiver_need_not_poll(void)
{
	struct request request;
	struct pair pair;

	open_shared(&pair, 4 * MIB);
	request_init(&request, &pair.requester, IBV_WR_SEND, 1, 0, 4 * MIB);
	request_post(&request);
	EXPECT_SEND(&pair.requester, 1, IBV_WC_SUCCESS);
	request.send.send_flags = 0;
	EXPECT_SUCCESS(&request);
	pair_close(&pair);
}

static void messages_wait_in_order_for_late_receives(void)
{
	struct request requests[100];
	struct pair pair;

	open_shared(&pair, 2 * MIB);
	for (size_t i = 0; i < ARRAY_SIZE(requests); i++) {
		request_init(&requests[i], &pair.requester, IBV_WR_SEND_WITH_IMM, i, i * 20000,
			     i % 3 ? i : 20000);
		request_post_send(&requests[i]);
	}
	EXPECT_QUIET(pair.responder.receive_cq);
	for (size_t i = 0; i < ARRAY_SIZE(requests); i++) {
		request_post_receive(&requests[i]);
		EXPECT_SUCCESS(&requests[i]);
	}
	pair_close(&pair);
}

/* The second responder is in another domain than the queue, whose own is the one that counts. */
static void queue_pairs_share_the_receives_and_outlive_each_other(void)
{
	struct pair pair, other;
	struct ibv_wc wc;

	open_shared(&pair, 64 * KIB);
	pair_create(&other, &defaults);
	end_close(&other.responder);
	end_open(&other.responder, pair.context, &defaults);
	other.responder.srq = pair.responder.srq;
	end_replace_qp(&other.responder, pair.responder.receive_cq);
	other.responder.srq = NULL;
	ends_connect(&other.requester, &other.responder);

	for (uint64_t id = 0; id < 7; id++)
		post_receive(&pair.responder, id, 100);
	for (uint64_t id = 0; id < 7; id++) {
		struct pair *active = id % 2 || id > 4 ? &other : &pair;

		if (id == 5) {
			end_move(&pair.responder, IBV_QPS_ERR);
			EXPECT_EVENT(pair.context, IBV_EVENT_QP_LAST_WQE_REACHED,
				     pair.responder.qp);
			end_move(&pair.responder, IBV_QPS_ERR);
		}
		post_send(&active->requester, IBV_WR_SEND, id, 100);
		wc = expect_completion(HERE, &active->responder, pair.responder.receive_cq, id,
				       IBV_WC_SUCCESS);
		REQUIRE_EQUAL(wc.byte_len, 100);
		memcpy(pair.responder.expected, active->requester.expected, 100);
		EXPECT_MEMORY(&pair.responder);
		EXPECT_SEND(&active->requester, id, IBV_WC_SUCCESS);
	}
	REQUIRE_EQUAL(ibv_destroy_srq(pair.responder.srq), EBUSY);
	pair_close(&other);
	pair_close(&pair);
}

static void the_limit_is_reported_once_for_each_arming(void)
{
	struct ibv_srq_attr attributes = { .srq_limit = 3 };
	struct request requests[5];
	struct pair pair;

	open_shared(&pair, 64 * KIB);
	for (size_t i = 0; i < ARRAY_SIZE(requests); i++) {
		request_init(&requests[i], &pair.requester, IBV_WR_SEND, i, 8 * i, 8);
		request_post_receive(&requests[i]);
	}
	REQUIRE_OK(ibv_modify_srq(pair.responder.srq, &attributes, IBV_SRQ_LIMIT));
	for (size_t i = 0; i < ARRAY_SIZE(requests); i++) {
		request_post_send(&requests[i]);
		EXPECT_SUCCESS(&requests[i]);
		if (i == 2)
			EXPECT_EVENT(pair.context, IBV_EVENT_SRQ_LIMIT_REACHED, pair.responder.srq);
		REQUIRE(!is_readable(pair.context->async_fd, 0));
		REQUIRE_OK(ibv_query_srq(pair.responder.srq, &attributes));
		REQUIRE_EQUAL(attributes.srq_limit, i < 2 ? 3 : 0);
	}
	pair_close(&pair);
}

static void a_short_receive_fails_its_queue_pair_alone(void)
{
	struct pair pair;

	open_shared(&pair, 64 * KIB);
	post_receive(&pair.responder, 1, 99);
	post_receive(&pair.responder, 2, 100);
	post_send(&pair.requester, IBV_WR_SEND, 1, 100);
	EXPECT_RECEIVE(&pair.responder, 1, too_long_to_receive());
	EXPECT_EVENT(pair.context, IBV_EVENT_QP_LAST_WQE_REACHED, pair.responder.qp);
	EXPECT_SEND(&pair.requester, 1, too_long_to_send());

	end_move(&pair.requester, IBV_QPS_RESET);
	end_move(&pair.responder, IBV_QPS_RESET);
	ends_connect(&pair.requester, &pair.responder);
	post_send(&pair.requester, IBV_WR_SEND, 2, 0);
	EXPECT_RECEIVE(&pair.responder, 2, IBV_WC_SUCCESS);
	EXPECT_SEND(&pair.requester, 2, IBV_WC_SUCCESS);
	pair_close(&pair);
}

static void an_empty_queue_fails_a_sender_that_does_not_retry(void)
{
	struct options options = defaults;
	struct pair pair;

	options.rnr_retry = 0;
	open_with(&pair, options);
	post_receive(&pair.responder, 1, 8);
	post_send(&pair.requester, IBV_WR_SEND, 1, 0);
	post_send(&pair.requester, IBV_WR_SEND, 2, 0);
	EXPECT_SEND(&pair.requester, 1, IBV_WC_SUCCESS);
	EXPECT_SEND(&pair.requester, 2, IBV_WC_RNR_RETRY_EXC_ERR);
	EXPECT_RECEIVE(&pair.responder, 1, IBV_WC_SUCCESS);
	post_receive(&pair.responder, 2, 8);
	EXPECT_QUIET(pair.responder.receive_cq);
	pair_close(&pair);
}

/* The responder polls nothing until the WRITE has succeeded. */
static void a_write_behind_a_send_stays(void)
{
	struct request send, write;
	struct pair pair;

	open_shared(&pair, 64 * KIB);
	for (uint64_t id = 0; id < 50; id++) {
		request_init(&send, &pair.requester, IBV_WR_SEND, id, 8 * id, 8);
		request_init(&write, &pair.requester, IBV_WR_RDMA_WRITE, id, KIB + 8 * id, 8);
		request_aim(&write, piece(&pair.responder.memory, 8 * id, 8));
		write.send.send_flags |= IBV_SEND_FENCE;
		send.send.send_flags = 0;
		send.send.next = &write.send;
		request_post(&send);
		request_model(&send);
		EXPECT_SUCCESS(&write);
		EXPECT_RECEIVE(&pair.responder, id, IBV_WC_SUCCESS);
		EXPECT_MEMORY(&pair.responder);
	}
	pair_close(&pair);
}

static void the_limit_is_reported_to_a_client_that_does_not_poll(void)
{
	struct pair pair;

	open_shared(&pair, 64 * KIB);
	post_receive(&pair.responder, 1, 8);
	REQUIRE_OK(ibv_modify_srq(pair.responder.srq, &(struct ibv_srq_attr){ .srq_limit = 1 },
				  IBV_SRQ_LIMIT));
	post_send(&pair.requester, IBV_WR_SEND, 1, 0);
	EXPECT_SEND(&pair.requester, 1, IBV_WC_SUCCESS);
	EXPECT_EVENT(pair.context, IBV_EVENT_SRQ_LIMIT_REACHED, pair.responder.srq);
	EXPECT_RECEIVE(&pair.responder, 1, IBV_WC_SUCCESS);
	pair_close(&pair);
}

/* On a NIC the receives are with the RC queue pair by then, and have to come back. */
static void join_late(void)
{
	struct options options = defaults;
	struct pair pair, late;

	open_shared(&pair, 64 * KIB);
	EXPECT_WORKING(&pair.requester);
	post_receive(&pair.responder, 1, 64);
	post_receive(&pair.responder, 2, 64);
	options.type = IBV_QPT_UC;
	pair_create(&late, &options);
	end_close(&late.responder);
	end_open(&late.responder, pair.context, &options);
	late.responder.srq = pair.responder.srq;
	end_replace_qp(&late.responder, pair.responder.receive_cq);
	late.responder.srq = NULL;
	ends_connect(&late.requester, &late.responder);

	post_send(&late.requester, IBV_WR_SEND, 1, 0);
	EXPECT_SEND(&late.requester, 1, IBV_WC_SUCCESS);
	expect_completion(HERE, &late.responder, pair.responder.receive_cq, 1, IBV_WC_SUCCESS);
	post_send(&pair.requester, IBV_WR_SEND, 2, 0);
	EXPECT_SEND(&pair.requester, 2, IBV_WC_SUCCESS);
	EXPECT_RECEIVE(&pair.responder, 2, IBV_WC_SUCCESS);
	pair_close(&late);
	pair_close(&pair);
}

/* Its very first message finds a receive, though a NIC has just had them all. */
static void an_unreliable_queue_pair_can_join_late(void)
{
	for (int round = 0; round < 20; round++)
		join_late();
}

static void an_unsignaled_request_that_waits_is_flushed(void)
{
	struct options options = defaults;
	struct request request;
	struct pair pair;

	options.with_srq = true;
	for (int round = 0; round < 20; round++) {
		pair_open(&pair, &options);
		name_row("round %d", round);
		EXPECT_WORKING(&pair.requester);
		request_init(&request, &pair.requester, IBV_WR_SEND, 1, 0, 8);
		request.send.send_flags = 0;
		request_post_send(&request);
		end_move(&pair.requester, IBV_QPS_ERR);
		EXPECT_SEND(&pair.requester, 1, IBV_WC_WR_FLUSH_ERR);
		EXPECT_EVENT(pair.context, IBV_EVENT_QP_LAST_WQE_REACHED, pair.requester.qp);
		pair_close(&pair);
	}
}

static void limits_are_enforced(void)
{
	struct ibv_recv_wr *bad, receives[2] = { { .next = &receives[1] } };
	struct ibv_device_attr device;
	struct ibv_srq_attr attributes;
	struct pair pair;
	struct end *end = &pair.responder;

	open_shared(&pair, 64 * KIB);
	REQUIRE_OK(ibv_query_device(pair.context, &device));
	REQUIRE_REFUSED(
		ibv_create_srq(end->pd,
			       &(struct ibv_srq_init_attr){ .attr.max_wr = device.max_srq_wr + 1 }),
		EINVAL);
	REQUIRE_REFUSED(ibv_create_srq(end->pd, &(struct ibv_srq_init_attr){ 0 }), EINVAL);
	REQUIRE_EQUAL(ibv_post_recv(end->qp, receives, &bad), EINVAL);

	REQUIRE_OK(ibv_query_srq(end->srq, &attributes));
	attributes.srq_limit = attributes.max_wr + 1;
	REQUIRE_EQUAL(ibv_modify_srq(end->srq, &attributes, IBV_SRQ_LIMIT), EINVAL);
	REQUIRE_EQUAL(device.device_cap_flags & IBV_DEVICE_SRQ_RESIZE, 0);
	REQUIRE_EQUAL(ibv_modify_srq(end->srq, &attributes, IBV_SRQ_MAX_WR), EOPNOTSUPP);

	receives[0].num_sge = attributes.max_sge + 1;
	REQUIRE_EQUAL(ibv_post_srq_recv(end->srq, receives, &bad), EINVAL);
	receives[0].num_sge = 0;
	for (uint32_t i = 1; i < attributes.max_wr; i++)
		post_receive(end, i, 0);
	REQUIRE_EQUAL(ibv_post_srq_recv(end->srq, receives, &bad), ENOMEM);
	REQUIRE(bad == &receives[1]);
	pair_close(&pair);
}

static const struct test_case cases[] = {
	TEST_CASE(messages_of_every_size_arrive_whole),
	TEST_CASE(a_send_queue_of_one_carries_a_long_message),
	TEST_CASE(the_receiver_need_not_poll),
	TEST_CASE(messages_wait_in_order_for_late_receives),
	TEST_CASE(queue_pairs_share_the_receives_and_outlive_each_other),
	TEST_CASE(the_limit_is_reported_once_for_each_arming),
	TEST_CASE(a_short_receive_fails_its_queue_pair_alone),
	TEST_CASE(an_empty_queue_fails_a_sender_that_does_not_retry),
	TEST_CASE(a_write_behind_a_send_stays),
	TEST_CASE(the_limit_is_reported_to_a_client_that_does_not_poll),
	TEST_CASE(an_unreliable_queue_pair_can_join_late),
	TEST_CASE(an_unsignaled_request_that_waits_is_flushed),
	TEST_CASE(limits_are_enforced),
};

int main(int argc, char **argv)
{
	return verbs_main(argc, argv, cases, ARRAY_SIZE(cases));
}
