/* What Tandem asks of the vendor's provider and of the NIC, seen from inside the job. */
#include <dlfcn.h>
#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/connectx/inside.h"

#define EXPORTED __attribute__((visibility("default")))
#define MELLANOX 0x02c9
#define SIZE (4 * KIB)
#define LARGE (3 * MIB)

static struct pair pair;

/* Of the vendor's contexts and queue pairs. */
static struct {
	struct ibv_context_ops ops;
	atomic_uint empty_requests, empty_with_list;
	atomic_uint deepest_receive_queue;
	atomic_uint large_registrations;
	atomic_bool backup_is_full;
	atomic_uint refused_queue_pairs;
} vendor;

static void note(int count, const struct ibv_sge *list)
{
	vendor.empty_requests += !count;
	vendor.empty_with_list += !count && list;
}

static int watch_send(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **refused)
{
	for (const struct ibv_send_wr *each = wr; each; each = each->next)
		note(each->num_sge, each->sg_list);
	return vendor.ops.post_send(qp, wr, refused);
}

static int watch_receive(struct ibv_qp *qp, struct ibv_recv_wr *wr, struct ibv_recv_wr **refused)
{
	for (const struct ibv_recv_wr *each = wr; each; each = each->next)
		note(each->num_sge, each->sg_list);
	return vendor.ops.post_recv(qp, wr, refused);
}

/* The provider's calls of these three come here first. */
EXPORTED struct ibv_context *ibv_open_device(struct ibv_device *device)
{
	struct ibv_context *context =
		((typeof(ibv_open_device) *)dlsym(RTLD_NEXT, __func__))(device);
	struct ibv_device_attr attributes;

	if (context && !ibv_query_device(context, &attributes) &&
	    attributes.vendor_id == MELLANOX) {
		if (!vendor.ops.post_send)
			vendor.ops = context->ops;
		context->ops.post_send = watch_send;
		context->ops.post_recv = watch_receive;
	}
	return context;
}

static bool is_vendors(const struct ibv_pd *pd, const char *device)
{
	return pd->context->ops.post_send == watch_send &&
	       !strcmp(pd->context->device->name, device);
}

EXPORTED struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *pd, void *addr, size_t length,
					 uint64_t iova, unsigned int access)
{
	vendor.large_registrations += length == LARGE && is_vendors(pd, "mlx5_0");
	return ((typeof(ibv_reg_mr_iova2) *)dlsym(RTLD_NEXT, __func__))(pd, addr, length, iova,
									access);
}

EXPORTED struct ibv_qp *ibv_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *qp_init_attr)
{
	struct ibv_qp *qp;

	if (vendor.backup_is_full && is_vendors(pd, "mlx5_1")) {
		vendor.refused_queue_pairs++;
		errno = ENOMEM;
		return NULL;
	}
	qp = ((typeof(ibv_create_qp) *)dlsym(RTLD_NEXT, __func__))(pd, qp_init_attr);
	if (qp && qp->qp_type == IBV_QPT_RC && pd->context->ops.post_send == watch_send)
		vendor.deepest_receive_queue =
			MAX(vendor.deepest_receive_queue, qp_init_attr->cap.max_recv_wr);
	return qp;
}

/* Returns once the pair runs on mlx5_1. */
static void leave_home(void)
{
	inside_plug(0, false);
	EXPECT_WORKING(&pair.requester);
}

static void send_nothing(enum ibv_wr_opcode opcode, int segments)
{
	struct request request;

	request_init(&request, &pair.requester, opcode, 1, 0, 0);
	request.send.num_sge = request.receive.num_sge = segments;
	CARRY_OUT(&request);
}

/* irdma reads the first segment of any list that it is given. */
static void an_empty_request_has_no_list(void)
{
	inside_begin(0);
	pair_open(&pair, &defaults);
	for (int rail = 0; rail < 2; rail++) {
		unsigned int before = vendor.empty_requests;

		EXPECT_WORKING(&pair.requester);
		for (int segments = 0; segments < 2; segments++) {
			send_nothing(IBV_WR_RDMA_WRITE, segments);
			send_nothing(IBV_WR_RDMA_WRITE_WITH_IMM, segments);
			send_nothing(IBV_WR_SEND, segments);
		}
		REQUIRE_THAT(vendor.empty_requests >= before + 10);
		leave_home();
	}
	REQUIRE_EQUAL(vendor.empty_with_list, 0);
	pair_close(&pair);
}

/* The fence's marker has to find room all the same. */
static void a_full_receive_queue_is_no_larger_than_asked(void)
{
	struct options options = defaults;

	inside_begin(0);
	vendor.deepest_receive_queue = 0;
	options.cap.max_recv_wr = 512;
	pair_open(&pair, &options);
	EXPECT_WORKING(&pair.requester);
	for (uint32_t i = 0; i < options.cap.max_recv_wr; i++)
		post_receive(&pair.responder, i, 8);
	inside_plug(0, false);
	for (uint32_t i = 0; i < options.cap.max_recv_wr; i++) {
		post_send(&pair.requester, IBV_WR_SEND, i, 0);
		EXPECT_SEND(&pair.requester, i, IBV_WC_SUCCESS);
		EXPECT_RECEIVE(&pair.responder, i, IBV_WC_SUCCESS);
	}
	REQUIRE_EQUAL(vendor.deepest_receive_queue, options.cap.max_recv_wr);
	pair_close(&pair);
}

/* mlx5 has room for 2,048 requests of that size. */
static void a_send_queue_may_be_deeper_than_the_nics(void)
{
	struct options options = defaults;
	struct request request;

	inside_begin(0)->settings.delay = MILLISECOND;
	options.cap = (struct ibv_qp_cap){ 16384, 1, 30, 1, 512 };
	pair_open(&pair, &options);
	EXPECT_WORKING(&pair.requester);
	for (uint32_t i = 0; i < options.cap.max_send_wr; i++) {
		request_init(&request, &pair.requester, IBV_WR_RDMA_WRITE, i, 4 * i, 4);
		request_post(&request);
		request_model(&request);
	}
	for (uint32_t i = 0; i < options.cap.max_send_wr; i++)
		EXPECT_SEND(&pair.requester, i, IBV_WC_SUCCESS);
	pair_close(&pair);
}

static void ece_is_agreed_on_without_selective_repeat(void)
{
	struct nic_host *host = inside_begin(0);

	host->devices[0].last_ece = host->devices[1].last_ece = 0;
	pair_open(&pair, &defaults);
	EXPECT_WORKING(&pair.requester);
	leave_home();
	for (int device = 0; device < 2; device++)
		REQUIRE_EQUAL(host->devices[device].last_ece,
			      NIC_ECE_OFFERED & ~NIC_ECE_SELECTIVE_REPEAT);
	pair_close(&pair);
}

/* At address 0, so that a key that is taken for another's finds memory there too. */
static struct region zero_based(void)
{
	struct region region = { .size = SIZE };

	region.bytes = mmap(NULL, SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	REQUIRE(region.bytes != MAP_FAILED);
	region.mr = ibv_reg_mr_iova2(pair.responder.pd, region.bytes, SIZE, 0, FULL_ACCESS);
	REQUIRE(region.mr);
	return region;
}

static void write_to(const struct region *region)
{
	struct request request;

	end_refill(&pair.requester, 0, SIZE);
	request_init(&request, &pair.requester, IBV_WR_RDMA_WRITE, 1, 0, SIZE);
	request_aim(&request, (struct ibv_sge){ 0, SIZE, region->mr->rkey });
	request_post(&request);
	EXPECT_SEND(&pair.requester, 1, IBV_WC_SUCCESS);
	REQUIRE_OK(memcmp(region->bytes, pair.requester.memory.bytes, SIZE));
}

/*
 * The home NIC gives the first region's key to the last one, and the backup gives its own key for
 * the first to the bystander. With a long wire, the withdrawal is still on its way by then.
 */
static void a_key_that_is_given_out_again_reaches_its_new_region(void)
{
	struct nic_host *host = inside_begin(QUIRK(REUSED_KEYS));

	pair_open(&pair, &defaults);
	leave_home();
	for (int in_time = 0; in_time < 2; in_time++) {
		struct region first = zero_based(), passing, bystander, last;
		uint32_t key = first.mr->rkey;

		write_to(&first);
		host->settings.delay = in_time ? 0 : 100 * MILLISECOND;
		region_close(&first);
		if (in_time)
			EXPECT_WORKING(&pair.requester);
		passing = zero_based();
		bystander = zero_based();
		region_close(&passing);
		last = zero_based();
		host->settings.delay = 0;
		if (in_time)
			REQUIRE_EQUAL(last.mr->rkey, key);
		write_to(&bystander);
		memset(bystander.bytes, 0, SIZE);
		write_to(&last);
		REQUIRE_THAT(is_all(bystander.bytes, SIZE, 0));
		region_close(&last);
		region_close(&bystander);
	}
	pair_close(&pair);
}

/* One at a time, they would take twice as long as the test waits for a completion. */
static void the_keys_of_waiting_requests_are_fetched_together(void)
{
	struct nic_host *host = inside_begin(0);
	struct options options = defaults;
	struct region regions[200];
	struct request request;

	options.cap.max_send_wr = ARRAY_SIZE(regions);
	pair_open(&pair, &options);
	leave_home();
	for (size_t i = 0; i < ARRAY_SIZE(regions); i++)
		regions[i] = zero_based();
	host->settings.delay = 50 * MILLISECOND;
	for (size_t i = 0; i < ARRAY_SIZE(regions); i++) {
		request_init(&request, &pair.requester, IBV_WR_RDMA_WRITE, i, 8 * i, 8);
		request_aim(&request, (struct ibv_sge){ 0, 8, regions[i].mr->rkey });
		request.send.send_flags = i == ARRAY_SIZE(regions) - 1 ? IBV_SEND_SIGNALED : 0;
		request_post(&request);
	}
	EXPECT_SEND(&pair.requester, ARRAY_SIZE(regions) - 1, IBV_WC_SUCCESS);
	host->settings.delay = 0;
	for (size_t i = 0; i < ARRAY_SIZE(regions); i++) {
		REQUIRE_OK(memcmp(regions[i].bytes, pair.requester.memory.bytes + 8 * i, 8));
		region_close(&regions[i]);
	}
	pair_close(&pair);
}

static void a_region_is_pinned_twice_at_most_while_keys_are_held(void)
{
	struct nic_host *host = inside_begin(QUIRK(REUSED_KEYS));
	struct region regions[20], large;

	pair_open(&pair, &defaults);
	leave_home();
	for (size_t i = 0; i < ARRAY_SIZE(regions); i++) {
		regions[i] = zero_based();
		write_to(&regions[i]);
	}
	host->settings.delay = 200 * MILLISECOND;
	for (size_t i = 0; i < ARRAY_SIZE(regions); i++)
		region_close(&regions[i]);
	large = region_open(pair.responder.pd, LARGE, FULL_ACCESS);
	host->settings.delay = 0;
	REQUIRE_THAT(vendor.large_registrations >= 1 && vendor.large_registrations <= 2);
	region_close(&large);
	pair_close(&pair);
}

/* Registering it halts the domain's channels, ahead of their fence. */
static struct ibv_mr *memory_that_the_nic_cannot_reach(void)
{
	int fd = memfd_create("device", MFD_CLOEXEC);
	struct ibv_mr *mr =
		ftruncate(fd, 1) ? NULL : ibv_reg_dmabuf_mr(pair.responder.pd, 0, 1, 0, fd, 0);

	REQUIRE(mr && !close(fd));
	return mr;
}

static void a_halt_forgets_no_receive_whose_sender_then_leaves(void)
{
	struct ibv_mr *mr;

	inside_begin(QUIRK(LOST_SUCCESSES));
	pair_open(&pair, &defaults);
	EXPECT_WORKING(&pair.requester);
	post_receive(&pair.responder, 1, 8);
	post_send(&pair.requester, IBV_WR_SEND, 1, 0);
	EXPECT_SEND(&pair.requester, 1, IBV_WC_SUCCESS);
	mr = memory_that_the_nic_cannot_reach();
	end_destroy_qp(&pair.requester);
	EXPECT_RECEIVE(&pair.responder, 1, IBV_WC_SUCCESS);
	REQUIRE_OK(ibv_dereg_mr(mr));
	pair_close(&pair);
}

/* Returns whether the NIC has forgotten any. The halt holds the lock, so nobody polls meanwhile. */
static bool halt_amid_sends(void)
{
	struct nic_host *host = inside_begin(QUIRK(LOST_SUCCESSES));
	struct options options = defaults;
	struct request requests[128];
	struct ibv_mr *mr;
	uint64_t lost;

	options.cap.max_send_wr = options.cap.max_recv_wr = ARRAY_SIZE(requests);
	options.memory_size = ARRAY_SIZE(requests) * 4 * SIZE;
	pair_open(&pair, &options);
	EXPECT_WORKING(&pair.requester);
	lost = host->devices[0].successes_lost;
	host->settings.megabits = 200;
	host->settings.command_time = 3 * MILLISECOND;
	for (size_t i = 0; i < ARRAY_SIZE(requests); i++) {
		request_init(&requests[i], &pair.requester,
			     i % 2 ? IBV_WR_SEND : IBV_WR_SEND_WITH_IMM, i, i * 4 * SIZE,
			     4 * SIZE - i);
		request_post(&requests[i]);
	}
	mr = memory_that_the_nic_cannot_reach();
	lost = host->devices[0].successes_lost - lost;
	inside_begin(QUIRK(LOST_SUCCESSES));
	for (size_t i = 0; i < ARRAY_SIZE(requests); i++)
		EXPECT_SUCCESS(&requests[i]);
	REQUIRE_OK(ibv_dereg_mr(mr));
	pair_close(&pair);
	return lost;
}

static void receives_that_the_nic_forgets_are_completed_from_receipts(void)
{
	for (int rounds = 1; !halt_amid_sends(); rounds++)
		REQUIRE_THAT(rounds < 10);
}

static void a_halt_at_any_moment_of_connecting_needs_no_receipt(void)
{
	struct nic_host *host = inside_begin(QUIRK(LOST_SUCCESSES));

	for (uint64_t time = 0; time < 30 * MILLISECOND; time += 3 * MILLISECOND) {
		const struct timespec pause = clock_timespec(time);
		struct ibv_mr *mr;

		pair_create(&pair, &defaults);
		host->settings.command_time = 2 * MILLISECOND;
		ends_connect(&pair.requester, &pair.responder);
		nanosleep(&pause, NULL);
		mr = memory_that_the_nic_cannot_reach();
		EXPECT_WORKING(&pair.requester);
		host->settings.command_time = 0;
		REQUIRE_OK(ibv_dereg_mr(mr));
		pair_close(&pair);
	}
}

static void a_backup_that_is_out_of_queue_pairs_is_not_pestered(void)
{
	uint64_t start = clock_now();

	inside_begin(0);
	vendor.backup_is_full = true;
	pair_open(&pair, &defaults);
	EXPECT_WORKING(&pair.requester);
	nanosleep(&(struct timespec){ .tv_nsec = 500 * MILLISECOND }, NULL);
	vendor.backup_is_full = false;
	REQUIRE_THAT(vendor.refused_queue_pairs);
	REQUIRE_THAT(vendor.refused_queue_pairs < (clock_now() - start) / (20 * MILLISECOND));
	pair_close(&pair);
}

/* The last case: nothing revives it. */
static void an_idle_queue_pair_outlives_its_firmware(void)
{
	struct nic_host *host = inside_begin(0);
	uint64_t completions;

	pair_open(&pair, &defaults);
	EXPECT_WORKING(&pair.requester);
	host->devices[0].died_at = clock_now();
	nanosleep(&(struct timespec){ .tv_sec = 2 * NIC_HEALTH_TIME / SECOND }, NULL);
	completions = host->devices[1].completions;
	EXPECT_WORKING(&pair.requester);
	REQUIRE_THAT(host->devices[1].completions > completions);
	pair_close(&pair);
}

static const struct test_case cases[] = {
	TEST_CASE(an_empty_request_has_no_list),
	TEST_CASE(a_full_receive_queue_is_no_larger_than_asked),
	TEST_CASE(a_send_queue_may_be_deeper_than_the_nics),
	TEST_CASE(ece_is_agreed_on_without_selective_repeat),
	TEST_CASE(a_key_that_is_given_out_again_reaches_its_new_region),
	TEST_CASE(the_keys_of_waiting_requests_are_fetched_together),
	TEST_CASE(a_region_is_pinned_twice_at_most_while_keys_are_held),
	TEST_CASE(a_halt_forgets_no_receive_whose_sender_then_leaves),
	TEST_CASE(receives_that_the_nic_forgets_are_completed_from_receipts),
	TEST_CASE(a_halt_at_any_moment_of_connecting_needs_no_receipt),
	TEST_CASE(a_backup_that_is_out_of_queue_pairs_is_not_pestered),
	TEST_CASE(an_idle_queue_pair_outlives_its_firmware),
};

int main(int argc, char **argv)
{
	setenv("TANDEM_P2P", "off", true); /* no NIC is offered device memory */
	return verbs_main(argc, argv, cases, ARRAY_SIZE(cases));
}
