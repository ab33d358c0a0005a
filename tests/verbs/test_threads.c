/* Every verb may be called from any thread, also on the same objects at the same time. */
#include <pthread.h>
#include <stdatomic.h>

#include "tests/verbs/work.h"

#define THREADS 4
#define REQUESTS_EACH 5000

struct crowd {
	struct pair pair;
	atomic_int next_index;
	atomic_int sends_polled, receives_polled;
	atomic_uchar sent[THREADS * REQUESTS_EACH], received[THREADS * REQUESTS_EACH];
	atomic_bool over;
};

static void run_threads(void *(*work)(void *crowd), struct crowd *crowd)
{
	pthread_t threads[THREADS];

	for (int i = 0; i < THREADS; i++)
		REQUIRE_OK(pthread_create(&threads[i], NULL, work, crowd));
	for (int i = 0; i < THREADS; i++)
		REQUIRE_OK(pthread_join(threads[i], NULL));
}

static struct crowd *crowd_open(void)
{
	struct crowd *crowd = calloc(1, sizeof(*crowd));

	REQUIRE(crowd);
	pair_open(&crowd->pair, &defaults);
	return crowd;
}

static void crowd_close(struct crowd *crowd)
{
	pair_close(&crowd->pair);
	free(crowd);
}

static void poll_both_ends(struct crowd *crowd)
{
	struct ibv_wc batch[4];
	int count = ibv_poll_cq(crowd->pair.requester.send_cq, ARRAY_SIZE(batch), batch);

	for (int i = 0; i < count; i++) {
		REQUIRE_EQUAL(batch[i].status, IBV_WC_SUCCESS);
		REQUIRE_EQUAL(crowd->sent[batch[i].wr_id]++, 0);
		crowd->sends_polled++;
	}
	count = ibv_poll_cq(crowd->pair.responder.receive_cq, ARRAY_SIZE(batch), batch);
	for (int i = 0; i < count; i++) {
		REQUIRE_EQUAL(batch[i].status, IBV_WC_SUCCESS);
		REQUIRE(batch[i].imm_data < ARRAY_SIZE(crowd->received));
		REQUIRE_EQUAL(crowd->received[batch[i].imm_data]++, 0);
		crowd->receives_polled++;
	}
}

/* Polls if the queue was full, which is the one error that may occur. */
static bool was_posted(struct crowd *crowd, int error)
{
	if (error) {
		REQUIRE_EQUAL(error, ENOMEM);
		poll_both_ends(crowd);
	}
	return !error;
}

static bool all_was_polled(struct crowd *crowd)
{
	poll_both_ends(crowd);
	return crowd->sends_polled == THREADS * REQUESTS_EACH &&
	       crowd->receives_polled == THREADS * REQUESTS_EACH;
}

static void *post_and_poll(void *argument)
{
	struct crowd *crowd = argument;
	int first = crowd->next_index++ * REQUESTS_EACH;

	for (int id = first; id < first + REQUESTS_EACH; id++) {
		struct ibv_send_wr send = { .wr_id = id,
					    .opcode = IBV_WR_SEND_WITH_IMM,
					    .send_flags = IBV_SEND_SIGNALED,
					    .imm_data = id },
				   *bad_send;
		struct ibv_recv_wr receive = { 0 }, *bad_receive;

		AWAIT(was_posted(crowd,
				 ibv_post_recv(crowd->pair.responder.qp, &receive, &bad_receive)));
		AWAIT(was_posted(crowd, ibv_post_send(crowd->pair.requester.qp, &send, &bad_send)));
	}
	AWAIT(all_was_polled(crowd));
	return NULL;
}

static void threads_share_a_qp_and_its_cqs(void)
{
	struct crowd *crowd = crowd_open();

	run_threads(post_and_poll, crowd);
	for (size_t id = 0; id < ARRAY_SIZE(crowd->sent); id++)
		REQUIRE(crowd->sent[id] == 1 && crowd->received[id] == 1);
	crowd_close(crowd);
}

static void *add_to_shared_counter(void *argument)
{
	struct crowd *crowd = argument;
	const struct end *owner = &crowd->pair.responder;
	struct end from, to;

	end_open(&from, crowd->pair.context, &defaults);
	end_open(&to, crowd->pair.context, &defaults);
	ends_connect(&from, &to);
	struct ibv_mr *counter = ibv_reg_mr(to.pd, owner->memory.bytes, 8, FULL_ACCESS);

	REQUIRE(counter);
	for (int id = 0; id < REQUESTS_EACH; id++) {
		struct request request;
		uint64_t fetched;

		request_init(&request, &from, IBV_WR_ATOMIC_FETCH_AND_ADD, id, 0, 8);
		request_aim(&request,
			    (struct ibv_sge){ (uintptr_t)counter->addr, 8, counter->rkey });
		request.send.wr.atomic.compare_add = 1;
		request_post(&request);
		EXPECT_SEND(&from, id, IBV_WC_SUCCESS);
		fetched = *(uint64_t *)from.memory.bytes;
		REQUIRE(fetched < ARRAY_SIZE(crowd->received));
		REQUIRE_EQUAL(crowd->received[fetched]++, 0);
	}
	end_refill(&from, 0, 8);
	REQUIRE_OK(ibv_dereg_mr(counter));
	end_close(&from);
	end_close(&to);
	return NULL;
}

static void atomics_of_different_qps_exclude_each_other(void)
{
	struct crowd *crowd = crowd_open();
	struct end *owner = &crowd->pair.responder;

	end_store(owner, 0, 0);
	run_threads(add_to_shared_counter, crowd);
	*(uint64_t *)owner->expected = THREADS * REQUESTS_EACH;
	crowd_close(crowd);
}

static void *come_and_go(void *argument)
{
	struct crowd *crowd = argument;

	for (int round = 0; round < 40; round++) {
		/* Enough that the table of keys grows while others look keys up. */
		struct ibv_mr *regions[300];
		struct ibv_context *context = round % 4 ? crowd->pair.context : device_open();
		const struct end *busy = &crowd->pair.responder;
		struct end one, other;

		end_open(&one, context, &defaults);
		end_open(&other, context, &defaults);
		ends_connect(&one, &other);
		for (size_t i = 0; i < ARRAY_SIZE(regions); i++) {
			regions[i] =
				ibv_reg_mr(busy->pd, busy->memory.bytes + i, 4096, FULL_ACCESS);
			REQUIRE(regions[i]);
		}
		EXPECT_WORKING(&one);
		for (size_t i = 0; i < ARRAY_SIZE(regions); i++)
			REQUIRE_OK(ibv_dereg_mr(regions[i]));
		end_close(&one);
		end_close(&other);
		if (context != crowd->pair.context)
			device_close(context);
	}
	return NULL;
}

static void *keep_working(void *argument)
{
	struct crowd *crowd = argument;

	do
		EXPECT_WORKING(&crowd->pair.requester);
	while (!crowd->over);
	return NULL;
}

static void objects_come_and_go_while_traffic_flows(void)
{
	struct crowd *crowd = crowd_open();
	pthread_t worker;

	REQUIRE_OK(pthread_create(&worker, NULL, keep_working, crowd));
	run_threads(come_and_go, crowd);
	crowd->over = true;
	REQUIRE_OK(pthread_join(worker, NULL));
	crowd_close(crowd);
}

static void a_parent_domain_stands_for_its_protection_domain(void)
{
	struct ibv_parent_domain_init_attr both = { 0 };
	struct ibv_pd *parent;
	struct pair pair;
	struct end *end = &pair.requester;

	pair_create(&pair, &defaults);
	both.pd = end->pd;
	both.td = ibv_alloc_td(pair.context, &(struct ibv_td_init_attr){ 0 });
	parent = both.td ? ibv_alloc_parent_domain(pair.context, &both) : NULL;
	REQUIRE(parent);
	end->pd = parent;
	end_replace_qp(end, end->send_cq);
	end->pd = both.pd;
	ends_connect(end, &pair.responder);
	EXPECT_WORKING(end);

	REQUIRE_EQUAL(ibv_dealloc_pd(parent), EBUSY);
	REQUIRE_EQUAL(ibv_dealloc_td(both.td), EBUSY);
	end_destroy_qp(end);
	REQUIRE_OK(ibv_dealloc_pd(parent));
	REQUIRE_OK(ibv_dealloc_td(both.td));
	pair_close(&pair);
}

static const struct test_case cases[] = {
	TEST_CASE(threads_share_a_qp_and_its_cqs),
	TEST_CASE(atomics_of_different_qps_exclude_each_other),
	TEST_CASE(objects_come_and_go_while_traffic_flows),
	TEST_CASE(a_parent_domain_stands_for_its_protection_domain),
};

int main(int argc, char **argv)
{
	return verbs_main(argc, argv, cases, ARRAY_SIZE(cases));
}
