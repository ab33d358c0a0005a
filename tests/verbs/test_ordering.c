/* Many requests at once: their order, which of them complete, and when a slot is free again. */
#include "tests/verbs/work.h"

/* Requests of all kinds and sizes, in one list, that fight over the same bytes. */
static void requests_take_effect_and_complete_in_order(void)
{
	static const uint32_t sizes[] = { 8, 300000, 0, 4096, 70001, 1, 64, 1000, 16, 200, 9000 };
	static struct request requests[100];
	struct options options = defaults;
	struct pair pair;
	size_t offset = 0;

	options.memory_size = 8 * MIB;
	pair_open(&pair, &options);
	for (size_t i = 0; i < ARRAY_SIZE(requests); i++) {
		struct request *request = &requests[i];

		request_init(request, &pair.requester, i % OPERATION_COUNT, i, 0,
			     sizes[i % ARRAY_SIZE(sizes)]);
		request->local[0].addr += offset;
		offset += request->local[0].length;
		/* Without a fence, a READ may see what a later request writes. */
		if (i > 0 && requests[i - 1].send.opcode == IBV_WR_RDMA_READ)
			request->send.send_flags |= IBV_SEND_FENCE;
		if (i + 1 < ARRAY_SIZE(requests))
			request->send.next = &requests[i + 1].send;
		request_post_receive(request);
	}
	request_post_send(&requests[0]);
	for (size_t i = 0; i < ARRAY_SIZE(requests); i++)
		EXPECT_SUCCESS(&requests[i]);
	pair_close(&pair);
}

/* Far more than socket buffers hold: an end that stops reading while it writes will hang. */
static void both_ends_read_and_write_in_bulk_at_once(void)
{
	const uint32_t size = 8 * MIB;
	struct options options = defaults;
	struct request requests[4];
	struct pair pair;

	options.memory_size = ARRAY_SIZE(requests) * size;
	pair_open(&pair, &options);
	for (size_t i = 0; i < ARRAY_SIZE(requests); i++) {
		request_init(&requests[i], i % 2 ? &pair.responder : &pair.requester,
			     i < 2 ? IBV_WR_RDMA_READ : IBV_WR_RDMA_WRITE, i, i * size, size);
		request_post(&requests[i]);
	}
	for (size_t i = 0; i < ARRAY_SIZE(requests); i++)
		EXPECT_SUCCESS(&requests[i]);
	pair_close(&pair);
}

static void post_unsignaled_run(bool signal_all)
{
	/* NCCL posts 255 unsignaled requests in a row. */
	static struct request requests[256];
	struct options options = defaults;
	struct pair pair;

	options.cap.max_send_wr = options.cap.max_recv_wr = ARRAY_SIZE(requests);
	options.signal_all = signal_all;
	pair_open(&pair, &options);
	for (int round = 0; round < 5; round++) {
		end_refill(&pair.requester, 0, options.memory_size);
		for (size_t i = 0; i < ARRAY_SIZE(requests); i++) {
			request_init(&requests[i], &pair.requester, i % OPERATION_COUNT, i, 64 * i,
				     64);
			if (i + 1 < ARRAY_SIZE(requests))
				requests[i].send.send_flags = 0;
			request_post(&requests[i]);
		}
		for (size_t i = 0; i < ARRAY_SIZE(requests); i++)
			EXPECT_SUCCESS(&requests[i]);
		EXPECT_MEMORY(&pair.requester);
		EXPECT_MEMORY(&pair.responder);
	}
	pair_close(&pair);
}

static void unsignaled_requests_take_effect_without_completions(void)
{
	post_unsignaled_run(false);
}

static void sq_sig_all_completes_every_request(void)
{
	post_unsignaled_run(true);
}

static void unsignaled_requests_alone_are_waited_for(void)
{
	struct request requests[2];
	struct pair pair;

	pair_open(&pair, &defaults);
	EXPECT_WORKING(&pair.requester);
	for (int i = 0; i < 2; i++) {
		request_init(&requests[i], &pair.requester, IBV_WR_RDMA_WRITE, i, 64 * i, 64);
		requests[i].send.send_flags = 0;
	}
	request_post(&requests[0]);
	request_model(&requests[0]);
	request_init(&requests[0], &pair.requester, IBV_WR_ATOMIC_FETCH_AND_ADD, 2, 0, 8);
	CARRY_OUT(&requests[0]);

	request_post(&requests[1]);
	request_model(&requests[1]);
	REQUIRE_OK(ibv_modify_qp(
		pair.requester.qp,
		&(struct ibv_qp_attr){ .qp_state = IBV_QPS_SQD, .en_sqd_async_notify = true },
		IBV_QP_STATE | IBV_QP_EN_SQD_ASYNC_NOTIFY));
	EXPECT_EVENT(pair.context, IBV_EVENT_SQ_DRAINED, pair.requester.qp);
	pair_close(&pair);
}

static void unsignaled_requests_that_have_arrived_are_not_flushed(void)
{
	struct request request;
	struct pair pair;

	pair_open(&pair, &defaults);
	EXPECT_WORKING(&pair.requester);
	for (int i = 0; i < 10; i++) {
		request_init(&request, &pair.requester, IBV_WR_SEND, i, 64 * i, 64);
		request.send.send_flags = 0;
		CARRY_OUT(&request);
	}
	/* Its answer follows their acknowledgements. */
	request_init(&request, &pair.responder, IBV_WR_SEND, 10, 1024, 64);
	CARRY_OUT(&request);
	end_move(&pair.requester, IBV_QPS_ERR);
	EXPECT_QUIET(pair.requester.send_cq);
	pair_close(&pair);
}

/* NCCL's large message: @both are an unsignaled WRITE, and an empty one with immediate. */
static void init_write_and_immediate(struct request both[2], struct pair *pair, uint32_t length)
{
	end_refill(&pair->requester, 0, length);
	request_init(&both[0], &pair->requester, IBV_WR_RDMA_WRITE, 1, 0, length);
	request_init(&both[1], &pair->requester, IBV_WR_RDMA_WRITE_WITH_IMM, 2, 0, 0);
	both[0].send.send_flags = 0;
	both[0].send.next = &both[1].send;
}

static void an_empty_immediate_after_a_write_has_a_length_of_zero(void)
{
	struct request both[2];
	struct pair pair;

	pair_open(&pair, &defaults);
	/* Past the end of any ring, and with others between that must keep their lengths. */
	for (uint32_t round = 0; round < 3000; round++) {
		init_write_and_immediate(both, &pair, round % 3 * round);
		request_post_receive(&both[1]);
		request_post_send(&both[0]);
		EXPECT_SUCCESS(&both[0]);
		EXPECT_SUCCESS(&both[1]);
		if (round % 2)
			continue;
		request_init(&both[0], &pair.requester, IBV_WR_RDMA_WRITE_WITH_IMM, 3, 0,
			     1 + round);
		CARRY_OUT(&both[0]);
	}
	pair_close(&pair);
}

static void a_write_does_not_wait_for_the_receive_of_the_immediate_after_it(void)
{
	const uint32_t length = 10000;

	for (int retries = 0; retries <= 7; retries += 7) {
		struct options options = defaults;
		struct request both[2];
		struct pair pair;

		options.rnr_retry = retries;
		pair_open(&pair, &options);
		EXPECT_WORKING(&pair.requester);
		init_write_and_immediate(both, &pair, length);
		request_post_send(&both[0]);
		request_model(&both[0]);
		AWAIT(peek(pair.responder.memory.bytes + length - 1) ==
			      pair.responder.expected[length - 1] &&
		      peek(pair.responder.memory.bytes + length - 2) ==
			      pair.responder.expected[length - 2]);
		if (retries) {
			request_post_receive(&both[1]);
			EXPECT_SUCCESS(&both[1]);
		} else {
			EXPECT_SEND(&pair.requester, 2, IBV_WC_RNR_RETRY_EXC_ERR);
		}
		pair_close(&pair);
	}
}

static void a_refused_write_fails_and_not_the_immediate_after_it(void)
{
	struct request both[2];
	struct pair pair;

	pair_open(&pair, &defaults);
	EXPECT_WORKING(&pair.requester);
	init_write_and_immediate(both, &pair, 64);
	both[0].send.wr.rdma.remote_addr += pair.responder.memory.size;
	request_post_receive(&both[1]);
	request_post_send(&both[0]);
	EXPECT_SEND(&pair.requester, 1, IBV_WC_REM_ACCESS_ERR);
	EXPECT_SEND(&pair.requester, 2, IBV_WC_WR_FLUSH_ERR);
	EXPECT_RECEIVE(&pair.responder, 2, IBV_WC_WR_FLUSH_ERR);
	EXPECT_EVENT(pair.context, IBV_EVENT_QP_ACCESS_ERR, pair.responder.qp);
	pair_close(&pair);
}

/* Fills the send queue and returns how many requests that took. Every fourth is signaled. */
static uint32_t fill_send_queue(struct end *from, uint64_t first_id)
{
	for (uint64_t id = first_id;; id++) {
		struct ibv_send_wr write = { .wr_id = id,
					     .opcode = IBV_WR_RDMA_WRITE,
					     .send_flags = id % 4 == 3 ? IBV_SEND_SIGNALED : 0 };
		struct ibv_send_wr *bad = NULL;
		int error = ibv_post_send(from->qp, &write, &bad);

		if (error) {
			REQUIRE_EQUAL(error, ENOMEM);
			REQUIRE(bad == &write);
			return id - first_id;
		}
		REQUIRE(id - first_id < from->options.cap.max_send_wr);
	}
}

static void slot_is_free_once_its_completion_or_a_later_one_is_polled(void)
{
	struct pair pair;
	struct end *from = &pair.requester;
	uint32_t depth;

	pair_open(&pair, &defaults);
	EXPECT_WORKING(from);
	depth = from->options.cap.max_send_wr;
	REQUIRE_EQUAL(fill_send_queue(from, 0), depth);
	/* Time enough for all of them to be done, which must free nothing. */
	EXPECT_QUIET(from->receive_cq);
	REQUIRE_EQUAL(fill_send_queue(from, depth), 0);

	for (uint64_t id = 0; id < 4 * depth; id += 4) {
		EXPECT_SEND(from, id + 3, IBV_WC_SUCCESS);
		if (id < 3 * depth)
			REQUIRE_EQUAL(fill_send_queue(from, depth + id), 4);
	}
	pair_close(&pair);
}

static void fence_waits_for_earlier_reads_and_atomics(void)
{
	const uint32_t size = 2 * MIB;
	struct options options = defaults;
	struct request fetch, forward;
	struct pair pair;

	options.memory_size = 2 * size;
	pair_open(&pair, &options);
	for_each_operation(operation) {
		for (int round = 0; round < 10 && operation->writes_locally; round++) {
			name_row("%s, round %d", operation->name, round);
			end_refill(&pair.responder, 0, size);
			request_init(&fetch, &pair.requester, operation->opcode, 1, 0, size);
			/* Sends on the last bytes that the first request is to bring. */
			request_init(&forward, &pair.requester, IBV_WR_RDMA_WRITE, 2, size, 8);
			forward.local[0].addr = fetch.local[0].addr + fetch.local[0].length - 8;
			forward.send.send_flags |= IBV_SEND_FENCE;
			fetch.send.next = &forward.send;
			request_post(&fetch);
			EXPECT_SUCCESS(&fetch);
			EXPECT_SUCCESS(&forward);
			EXPECT_MEMORY(&pair.responder);
		}
	}
	pair_close(&pair);
}

static void fenced_write_does_not_spoil_an_earlier_read(void)
{
	const uint32_t size = 16 * MIB;
	struct options options = defaults;
	struct request read, write;
	struct pair pair;

	options.memory_size = size + 8;
	pair_open(&pair, &options);
	request_init(&read, &pair.requester, IBV_WR_RDMA_READ, 1, 0, size);
	request_init(&write, &pair.requester, IBV_WR_RDMA_WRITE, 2, size - 8, 8);
	write.local[0].addr += 8;
	write.send.send_flags |= IBV_SEND_FENCE;
	read.send.next = &write.send;
	request_post(&read);
	EXPECT_SUCCESS(&read);
	EXPECT_SUCCESS(&write);
	pair_close(&pair);
}

/* The requester has to hold back, or the responder would refuse those that it has no room for. */
static void more_reads_and_atomics_than_max_rd_atomic_can_be_posted(void)
{
	static const uint8_t limits[] = { 1, 2, 16 };
	static struct request requests[128];

	for (size_t i = 0; i < ARRAY_SIZE(limits); i++) {
		struct options options = defaults;
		struct pair pair;

		name_row("max_rd_atomic %u", limits[i]);
		options.max_rd_atomic = limits[i];
		options.memory_size = ARRAY_SIZE(requests) * 32 * KIB;
		pair_open(&pair, &options);
		for (size_t n = 0; n < ARRAY_SIZE(requests); n++) {
			bool reads = n % 3 == 1;

			request_init(&requests[n], &pair.requester,
				     reads ? IBV_WR_RDMA_READ : IBV_WR_ATOMIC_FETCH_AND_ADD, n,
				     n * 32 * KIB, 32 * KIB);
			if (!reads)
				requests[n].send.wr.atomic.remote_addr -= n * 32 * KIB;
			if (n > 0)
				requests[n - 1].send.next = &requests[n].send;
		}
		request_post(&requests[0]);
		for (size_t n = 0; n < ARRAY_SIZE(requests); n++)
			EXPECT_SUCCESS(&requests[n]);
		pair_close(&pair);
	}
}

static void one_cq_serves_all_queues_and_is_polled_in_batches(void)
{
	enum {
		MESSAGES = 50,
		BATCH = 7
	};
	struct pair pair;
	struct end *ends[] = { &pair.requester, &pair.responder };
	uint64_t next[2][2] = { { 0 } };
	struct ibv_cq *cq;

	pair_create(&pair, &defaults);
	cq = pair.requester.send_cq;
	for (int i = 0; i < 2; i++)
		end_replace_qp(ends[i], cq);
	ends_connect(ends[0], ends[1]);
	for (int id = 0; id < 2 * MESSAGES; id++) {
		post_receive(ends[id % 2], id / 2, 0);
		post_send(ends[id % 2], IBV_WR_SEND, id / 2, 0);
	}
	REQUIRE_EQUAL(ibv_poll_cq(cq, 0, NULL), 0);
	for (int seen = 0, count; seen < 4 * MESSAGES; seen += count) {
		struct ibv_wc batch[BATCH];

		AWAIT((count = ibv_poll_cq(cq, BATCH, batch)) != 0);
		REQUIRE(count > 0 && count <= BATCH);
		for (struct ibv_wc *wc = batch; wc < batch + count; wc++) {
			int end = wc->qp_num == ends[1]->qp->qp_num;

			REQUIRE_EQUAL(wc->status, IBV_WC_SUCCESS);
			REQUIRE_EQUAL(wc->wr_id, next[end][wc->opcode == IBV_WC_RECV]++);
		}
	}
	end_destroy_qp(&pair.responder);
	pair_close(&pair);
}

static const struct test_case cases[] = {
	TEST_CASE(requests_take_effect_and_complete_in_order),
	TEST_CASE(both_ends_read_and_write_in_bulk_at_once),
	TEST_CASE(unsignaled_requests_take_effect_without_completions),
	TEST_CASE(sq_sig_all_completes_every_request),
	TEST_CASE(unsignaled_requests_alone_are_waited_for),
	TEST_CASE(unsignaled_requests_that_have_arrived_are_not_flushed),
	TEST_CASE(an_empty_immediate_after_a_write_has_a_length_of_zero),
	TEST_CASE(a_write_does_not_wait_for_the_receive_of_the_immediate_after_it),
	TEST_CASE(a_refused_write_fails_and_not_the_immediate_after_it),
	TEST_CASE(slot_is_free_once_its_completion_or_a_later_one_is_polled),
	TEST_CASE(fence_waits_for_earlier_reads_and_atomics),
	TEST_CASE(fenced_write_does_not_spoil_an_earlier_read),
	TEST_CASE(more_reads_and_atomics_than_max_rd_atomic_can_be_posted),
	TEST_CASE(one_cq_serves_all_queues_and_is_polled_in_batches),
};

int main(int argc, char **argv)
{
	return verbs_main(argc, argv, cases, ARRAY_SIZE(cases));
}
