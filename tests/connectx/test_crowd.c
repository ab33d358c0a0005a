/* Thousands of queue pairs in one process, with or without Tandem. Times are shown, not judged. */
#include <stdio.h>

#include "tests/connectx/inside.h"

/* Too long to travel in a completion, so it lands although nobody polls. */
#define MESSAGE 64

static struct {
	struct ibv_context *context;
	struct ibv_pd *pd;
	struct ibv_cq *cq;
	struct region memory; /* the message, and then a place for each end to receive it */
	struct end *ends;
	unsigned int count;
} crowd;

#define for_each_end(end) \
	for (struct end * (end) = crowd.ends; (end) < crowd.ends + crowd.count; (end)++)

static size_t inbox_of(const struct end *end)
{
	return (1 + (end - crowd.ends)) * MESSAGE;
}

static void create_all(void)
{
	struct ibv_qp_init_attr attributes = {
		.send_cq = crowd.cq,
		.recv_cq = crowd.cq,
		.cap = { .max_send_wr = 1, .max_recv_wr = 1, .max_send_sge = 1, .max_recv_sge = 1 },
		.qp_type = IBV_QPT_RC,
		.sq_sig_all = true,
	};

	for_each_end(end)
	{
		*end = (struct end){ .options = defaults,
				     .context = crowd.context,
				     .qp = ibv_create_qp(crowd.pd, &attributes) };
		REQUIRE(end->qp);
	}
}

static void connect_all(void)
{
	for (unsigned int i = 0; i < crowd.count; i += 2)
		ends_connect(&crowd.ends[i], &crowd.ends[i + 1]);
}

static void pass_messages(void)
{
	struct ibv_sge from = piece(&crowd.memory, 0, MESSAGE), to;
	struct ibv_recv_wr receive = { .sg_list = &to, .num_sge = 1 }, *bad_receive;
	struct ibv_send_wr send = { .sg_list = &from, .num_sge = 1, .opcode = IBV_WR_SEND },
			   *bad_send;

	fill(crowd.memory.bytes, MESSAGE);
	for_each_end(end)
	{
		to = piece(&crowd.memory, inbox_of(end), MESSAGE);
		REQUIRE_OK(ibv_post_recv(end->qp, &receive, &bad_receive));
	}
	for_each_end(end) REQUIRE_OK(ibv_post_send(end->qp, &send, &bad_send));
	for_each_end(end)
	{
		const uint8_t *inbox = crowd.memory.bytes + inbox_of(end);

		AWAIT(peek(inbox + MESSAGE - 1));
		REQUIRE_OK(memcmp(inbox, crowd.memory.bytes, MESSAGE));
	}
}

static void destroy_all(void)
{
	for_each_end(end) end_destroy_qp(end);
}

static void timed(const char *name, void (*stage)(void))
{
	uint64_t start = clock_now();

	stage();
	printf("  %s: %.3f s\n", name, (double)(clock_now() - start) / SECOND);
}

static void come_and_go(unsigned int count)
{
	const struct nic_shared *nic = &inside_begin(0)->devices[0];
	uint64_t completions = nic->completions;

	crowd.count = count;
	crowd.context = device_open();
	crowd.pd = ibv_alloc_pd(crowd.context);
	crowd.cq = ibv_create_cq(crowd.context, 2 * count, NULL, NULL, 0);
	crowd.ends = calloc(count, sizeof(*crowd.ends));
	REQUIRE(crowd.pd && crowd.cq && crowd.ends);
	crowd.memory = region_open(crowd.pd, (1 + count) * MESSAGE, FULL_ACCESS);

	timed("create", create_all);
	timed("connect", connect_all);
	timed("send", pass_messages);
	AWAIT(nic->completions - completions >= 2 * count);
	timed("destroy", destroy_all);
	EXPECT_QUIET(crowd.cq);

	region_close(&crowd.memory);
	free(crowd.ends);
	REQUIRE_OK(ibv_destroy_cq(crowd.cq));
	REQUIRE_OK(ibv_dealloc_pd(crowd.pd));
	device_close(crowd.context);
}

static void two_thousand(void)
{
	come_and_go(2000);
}

static void eight_thousand(void)
{
	come_and_go(8000);
}

static const struct test_case cases[] = {
	TEST_CASE(two_thousand),
	TEST_CASE(eight_thousand),
};

int main(int argc, char **argv)
{
	return verbs_main(argc, argv, cases, ARRAY_SIZE(cases));
}
