/* Calls that ask for too much or come at the wrong time fail at once, and change nothing. */
#include <sys/mman.h>

#include "tests/verbs/work.h"

static struct ibv_device_attr limits_of(struct ibv_context *context)
{
	struct ibv_device_attr device;

	REQUIRE_OK(ibv_query_device(context, &device));
	return device;
}

static void cq_size_and_vector_are_checked(void)
{
	struct ibv_context *context = device_open();
	int most = limits_of(context).max_cqe;
	const int sizes[] = { 1, 100, 8192, most };

	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
		struct ibv_cq *cq = ibv_create_cq(context, sizes[i], &most, NULL, 0);

		REQUIRE(cq);
		CU_ASSERT(cq->cqe >= sizes[i]);
		CU_ASSERT_PTR_EQUAL(cq->cq_context, &most);
		REQUIRE_OK(ibv_destroy_cq(cq));
	}
	REQUIRE_REFUSED(ibv_create_cq(context, 0, NULL, NULL, 0), EINVAL);
	REQUIRE_REFUSED(ibv_create_cq(context, -1, NULL, NULL, 0), EINVAL);
	REQUIRE_REFUSED(ibv_create_cq(context, most + 1, NULL, NULL, 0), EINVAL);
	REQUIRE_REFUSED(ibv_create_cq(context, 1, NULL, NULL, -1), EINVAL);
	REQUIRE_REFUSED(ibv_create_cq(context, 1, NULL, NULL, context->num_comp_vectors), EINVAL);
	device_close(context);
}

static void qp_is_made_up_to_the_limits_and_no_further(void)
{
	struct ibv_context *context = device_open();
	struct ibv_device_attr device = limits_of(context);
	const uint32_t depth = device.max_qp_wr, pieces = device.max_sge;
	const struct ibv_qp_cap granted[] = {
		{ depth, depth, pieces, pieces, 512 },
		{ 1, 0, 1, 0, 0 },
		{ 3, 5, 3, 5, 7 },
	};
	const struct ibv_qp_cap refused[] = {
		{ depth + 1, 1, 1, 1, 0 },  { 1, depth + 1, 1, 1, 0 }, { 1, 1, pieces + 1, 1, 0 },
		{ 1, 1, 1, pieces + 1, 0 }, { 1, 1, 1, 1, MIB },       { UINT32_MAX, 1, 1, 1, 0 },
		{ 1, 1, 1, 1, UINT32_MAX },
	};
	struct ibv_qp_init_attr attributes;
	struct end end;

	end_open(&end, context, &defaults);
	attributes = end_qp_attributes(&end);
	for (size_t i = 0; i < ARRAY_SIZE(granted); i++) {
		struct ibv_qp *qp;

		name_row("granted[%zu]", i);
		attributes.cap = granted[i];
		qp = ibv_create_qp(end.pd, &attributes);
		REQUIRE(qp);
		REQUIRE_THAT(attributes.cap.max_send_wr >= granted[i].max_send_wr);
		REQUIRE_THAT(attributes.cap.max_recv_wr >= granted[i].max_recv_wr);
		REQUIRE_THAT(attributes.cap.max_send_sge >= granted[i].max_send_sge);
		REQUIRE_THAT(attributes.cap.max_recv_sge >= granted[i].max_recv_sge);
		REQUIRE_THAT(attributes.cap.max_inline_data >= granted[i].max_inline_data);
		/* 0 and 1 are the management queue pairs, and the wire has 24 bits. */
		REQUIRE_THAT(qp->qp_num > 1 && qp->qp_num < 0xffffff);
		REQUIRE_THAT(qp->qp_num != end.qp->qp_num);
		REQUIRE_OK(ibv_destroy_qp(qp));
	}
	for (size_t i = 0; i < ARRAY_SIZE(refused); i++) {
		name_row("refused[%zu]", i);
		attributes.cap = refused[i];
		REQUIRE_REFUSED(ibv_create_qp(end.pd, &attributes), EINVAL);
	}
	forget_row();
	attributes = end_qp_attributes(&end);
	attributes.send_cq = NULL;
	REQUIRE_REFUSED(ibv_create_qp(end.pd, &attributes), EINVAL);
	attributes = end_qp_attributes(&end);
	attributes.recv_cq = NULL;
	REQUIRE_REFUSED(ibv_create_qp(end.pd, &attributes), EINVAL);
	end_close(&end);
	device_close(context);
}

static void objects_in_use_are_busy(void)
{
	struct options options = defaults;
	struct pair pair;
	struct end *end = &pair.requester;
	struct ibv_qp_init_attr attributes;
	struct region region;
	struct ibv_pd *pd;
	struct ibv_qp *qp;

	options.with_channel = true;
	pair_open(&pair, &options);
	REQUIRE_EQUAL(ibv_destroy_cq(end->send_cq), EBUSY);
	REQUIRE_EQUAL(ibv_destroy_cq(end->receive_cq), EBUSY);
	REQUIRE_EQUAL(ibv_destroy_comp_channel(end->channel), EBUSY);

	pd = ibv_alloc_pd(pair.context);
	REQUIRE(pd);
	region = region_open(pd, 4096, 0);
	REQUIRE_EQUAL(ibv_dealloc_pd(pd), EBUSY);
	region_close(&region);
	attributes = end_qp_attributes(end);
	qp = ibv_create_qp(pd, &attributes);
	REQUIRE(qp);
	REQUIRE_EQUAL(ibv_dealloc_pd(pd), EBUSY);
	REQUIRE_OK(ibv_destroy_qp(qp));
	REQUIRE_OK(ibv_dealloc_pd(pd));

	EXPECT_WORKING(end);
	pair_close(&pair);
}

static void registration_checks_rights_and_range(void)
{
	const size_t page = 4096;
	struct ibv_context *context = device_open();
	struct ibv_pd *pd = ibv_alloc_pd(context);
	struct region region;
	struct ibv_mr *mr;

	REQUIRE(pd);
	region = region_open(pd, 3 * page, FULL_ACCESS | IBV_ACCESS_RELAXED_ORDERING);
	mr = ibv_reg_mr(pd, region.bytes + 3, 5, IBV_ACCESS_REMOTE_READ);
	REQUIRE(mr);
	CU_ASSERT(mr->addr == region.bytes + 3 && mr->length == 5);
	CU_ASSERT(mr->pd == pd && mr->context == context);
	CU_ASSERT(mr->rkey != 0 && region.mr->rkey != 0);
	CU_ASSERT(mr->rkey != region.mr->rkey && mr->lkey != region.mr->lkey);
	REQUIRE_OK(ibv_dereg_mr(mr));

	REQUIRE_REFUSED(ibv_reg_mr(pd, region.bytes, page, IBV_ACCESS_REMOTE_WRITE), EINVAL);
	REQUIRE_REFUSED(ibv_reg_mr(pd, region.bytes, page, IBV_ACCESS_REMOTE_ATOMIC), EINVAL);
	REQUIRE_REFUSED(ibv_reg_mr(pd, region.bytes, page, 1 << 15), EINVAL);
	REQUIRE_REFUSED(ibv_reg_mr(pd, region.bytes, SIZE_MAX, 0), EINVAL);
	region_close(&region);
	REQUIRE_OK(ibv_dealloc_pd(pd));
	device_close(context);
}

/* Otherwise the mistake would surface as a crash, whenever a peer chose to use the key. */
static void registration_needs_memory_that_is_there(void)
{
	const size_t page = 4096;
	struct ibv_context *context = device_open();
	struct ibv_pd *pd = ibv_alloc_pd(context);
	uint8_t *pages = mmap(NULL, 3 * page, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	struct ibv_mr *mr;

	REQUIRE(pd && pages != MAP_FAILED);
	mr = ibv_reg_mr(pd, pages, 3 * page, IBV_ACCESS_REMOTE_READ);
	REQUIRE(mr);
	REQUIRE_OK(ibv_dereg_mr(mr));
	REQUIRE_REFUSED(ibv_reg_mr(pd, pages, page, IBV_ACCESS_LOCAL_WRITE), EFAULT);
	REQUIRE_OK(munmap(pages + page, page));
	REQUIRE_REFUSED(ibv_reg_mr(pd, pages, 3 * page, 0), EFAULT);
	REQUIRE_REFUSED(ibv_reg_mr(pd, NULL, page, 0), EFAULT);
	REQUIRE_OK(munmap(pages, page));
	REQUIRE_OK(munmap(pages + 2 * page, page));
	REQUIRE_OK(ibv_dealloc_pd(pd));
	device_close(context);
}

/* Posts `wrong` between two good requests, of which only the first may take effect. */
static void expect_list_to_stop_at(struct end *from, struct ibv_send_wr *wrong, int error)
{
	struct request before, after;
	struct ibv_send_wr *bad = NULL;

	end_refill(from, 0, 200);
	request_init(&before, from, IBV_WR_RDMA_WRITE, 1, 0, 100);
	request_init(&after, from, IBV_WR_RDMA_WRITE, 3, 100, 100);
	before.send.next = wrong;
	wrong->next = &after.send;
	REQUIRE_EQUAL(ibv_post_send(from->qp, &before.send, &bad), error);
	REQUIRE_THAT(bad == wrong);
	EXPECT_SUCCESS(&before);
	EXPECT_WORKING(from);
}

static void send_list_stops_at_the_bad_request(void)
{
	static struct ibv_sge many[1024];
	static const struct {
		enum ibv_wr_opcode opcode;
		int error;
	} foreign[] = {
		{ IBV_WR_BIND_MW, EOPNOTSUPP },
		{ IBV_WR_TSO, EOPNOTSUPP },
		{ 100, EINVAL },
		{ -1, EINVAL },
	};
	struct pair pair;
	struct end *from = &pair.requester;
	const struct ibv_qp_cap *cap = &from->options.cap;
	struct request wrong;

	pair_open(&pair, &defaults);
	for (size_t i = 0; i < ARRAY_SIZE(foreign); i++) {
		name_row("opcode %d", foreign[i].opcode);
		request_init(&wrong, from, IBV_WR_RDMA_WRITE, 2, 4096, 8);
		wrong.send.opcode = foreign[i].opcode;
		expect_list_to_stop_at(from, &wrong.send, foreign[i].error);
	}

	name_row("too many pieces");
	REQUIRE(cap->max_send_sge < ARRAY_SIZE(many));
	request_init(&wrong, from, IBV_WR_RDMA_WRITE, 2, 4096, 8);
	wrong.send.sg_list = many;
	wrong.send.num_sge = cap->max_send_sge + 1;
	expect_list_to_stop_at(from, &wrong.send, EINVAL);

	name_row("too much inline data");
	request_init(&wrong, from, IBV_WR_RDMA_WRITE, 2, 4096, cap->max_inline_data + 1);
	wrong.send.send_flags |= IBV_SEND_INLINE;
	expect_list_to_stop_at(from, &wrong.send, EINVAL);

	name_row("inline lengths whose sum wraps");
	wrong.local[0].length = 8;
	wrong.local[1] = piece(&from->memory, 0, UINT32_MAX - 3);
	wrong.send.num_sge = 2;
	expect_list_to_stop_at(from, &wrong.send, EINVAL);
	pair_close(&pair);
}

static void receive_list_stops_at_the_bad_request(void)
{
	static struct ibv_sge many[1024];
	struct ibv_recv_wr after = { .wr_id = 3 };
	struct ibv_recv_wr wrong = { .wr_id = 2, .next = &after, .sg_list = many };
	struct ibv_recv_wr before = { .wr_id = 1, .next = &wrong }, *bad = NULL;
	struct pair pair;

	pair_open(&pair, &defaults);
	wrong.num_sge = pair.responder.options.cap.max_recv_sge + 1;
	REQUIRE(wrong.num_sge <= (int)ARRAY_SIZE(many));
	REQUIRE_EQUAL(ibv_post_recv(pair.responder.qp, &before, &bad), EINVAL);
	REQUIRE(bad == &wrong);
	end_move(&pair.responder, IBV_QPS_ERR);
	EXPECT_RECEIVE(&pair.responder, 1, IBV_WC_WR_FLUSH_ERR);
	EXPECT_QUIET(pair.responder.receive_cq);
	pair_close(&pair);
}

static void full_receive_queue_refuses_until_one_is_used(void)
{
	struct ibv_recv_wr extra = { .wr_id = UINT64_MAX }, *bad = NULL;
	struct pair pair;
	struct end *to = &pair.responder;

	pair_open(&pair, &defaults);
	for (uint32_t id = 0; id < to->options.cap.max_recv_wr; id++)
		post_receive(to, id, 8);
	REQUIRE_EQUAL(ibv_post_recv(to->qp, &extra, &bad), ENOMEM);
	REQUIRE(bad == &extra);

	post_send(&pair.requester, IBV_WR_SEND, 0, 0);
	EXPECT_RECEIVE(to, 0, IBV_WC_SUCCESS);
	EXPECT_SEND(&pair.requester, 0, IBV_WC_SUCCESS);
	REQUIRE_OK(ibv_post_recv(to->qp, &extra, &bad));
	REQUIRE_EQUAL(ibv_post_recv(to->qp, &extra, &bad), ENOMEM);
	pair_close(&pair);
}

static const struct test_case cases[] = {
	TEST_CASE(cq_size_and_vector_are_checked),
	TEST_CASE(qp_is_made_up_to_the_limits_and_no_further),
	TEST_CASE(objects_in_use_are_busy),
	TEST_CASE(registration_checks_rights_and_range),
	TEST_CASE(registration_needs_memory_that_is_there),
	TEST_CASE(send_list_stops_at_the_bad_request),
	TEST_CASE(receive_list_stops_at_the_bad_request),
	TEST_CASE(full_receive_queue_refuses_until_one_is_used),
};

int main(int argc, char **argv)
{
	return verbs_main(argc, argv, cases, ARRAY_SIZE(cases));
}
