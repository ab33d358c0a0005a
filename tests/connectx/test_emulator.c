/* The emulator by itself, through libmlx5: what it promises, its settings, and each quirk. */
#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/connectx/inside.h"

#define SIZE (16 * KIB)

static struct pair pair;

static struct nic_host *begin(uint32_t quirks)
{
	struct nic_host *host = inside_begin(quirks);

	pair_open(&pair, &defaults);
	return host;
}

static void transfer(enum ibv_wr_opcode opcode, struct ibv_sge target)
{
	struct request request;

	request_init(&request, &pair.requester, opcode, 1, 0, target.length);
	request_aim(&request, target);
	request_post(&request);
	EXPECT_SEND(&pair.requester, 1, IBV_WC_SUCCESS);
}

static void every_operation_works(void)
{
	begin(0);
	EXPECT_WORKING(&pair.requester);
	EXPECT_WORKING(&pair.responder);
	pair_close(&pair);
}

static void *map_at(void *address, int flags)
{
	return mmap(address, SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | flags, -1,
		    0);
}

/* Each way leaves new, zeroed pages at @bytes. */
static void replace_pages(uint8_t *bytes, int way)
{
	if (way == 0) {
		REQUIRE_OK(munmap(bytes, SIZE));
		REQUIRE(map_at(bytes, MAP_FIXED_NOREPLACE) == bytes);
	} else if (way == 1) {
		REQUIRE(map_at(bytes, MAP_FIXED) == bytes);
	} else if (way == 2) {
		REQUIRE_OK(madvise(bytes, SIZE, MADV_DONTNEED));
	} else {
		REQUIRE(mremap(map_at(NULL, 0), SIZE, SIZE, MREMAP_MAYMOVE | MREMAP_FIXED, bytes) ==
			bytes);
	}
}

static void a_region_keeps_its_pages(void)
{
	begin(0);
	for (int way = 0; way < 4; way++) {
		struct region region = region_open(pair.responder.pd, 3 * SIZE, FULL_ACCESS);

		name_row("way %d", way);
		fill(region.bytes, region.size);
		memcpy(pair.requester.expected, region.bytes, region.size);
		replace_pages(region.bytes + SIZE, way);
		transfer(IBV_WR_RDMA_READ, piece(&region, 0, region.size));
		EXPECT_MEMORY(&pair.requester);
		transfer(IBV_WR_RDMA_WRITE, piece(&region, 0, region.size));
		REQUIRE_THAT(is_all(region.bytes + SIZE, SIZE, 0));
		region_close(&region);
	}
	pair_close(&pair);
}

static void a_region_follows_pages_that_move(void)
{
	struct region region;
	uint8_t *moved;

	begin(0);
	region = region_open(pair.responder.pd, SIZE, FULL_ACCESS);
	moved = mremap(region.bytes, SIZE, SIZE, MREMAP_MAYMOVE | MREMAP_FIXED, map_at(NULL, 0));
	transfer(IBV_WR_RDMA_WRITE, piece(&region, 0, SIZE));
	REQUIRE_OK(memcmp(moved, pair.requester.memory.bytes, SIZE));
	region.bytes = moved;
	region_close(&region);
	pair_close(&pair);
}

static void a_dmabuf_is_reached_at_its_offset(void)
{
	int fd = memfd_create("dmabuf", MFD_CLOEXEC);
	uint8_t landed[SIZE];
	struct ibv_mr *mr;

	begin(0);
	REQUIRE_OK(ftruncate(fd, 2 * SIZE));
	REQUIRE_REFUSED(ibv_reg_dmabuf_mr(pair.responder.pd, 0, SIZE, 0, -1, FULL_ACCESS), EBADF);
	mr = ibv_reg_dmabuf_mr(pair.responder.pd, SIZE, SIZE, GIB, fd, FULL_ACCESS);
	REQUIRE(mr);
	transfer(IBV_WR_RDMA_WRITE, (struct ibv_sge){ GIB, SIZE, mr->rkey });
	REQUIRE_EQUAL(pread(fd, landed, SIZE, SIZE), SIZE);
	REQUIRE_OK(memcmp(landed, pair.requester.memory.bytes, SIZE));
	REQUIRE_OK(ibv_dereg_mr(mr));
	close(fd);
	pair_close(&pair);
}

static void retries_for_a_receive_run_out(void)
{
	struct options options = defaults;

	inside_begin(0);
	options.rnr_retry = 2;
	pair_open(&pair, &options);
	post_send(&pair.requester, IBV_WR_SEND, 1, 8);
	EXPECT_SEND(&pair.requester, 1, IBV_WC_RNR_RETRY_EXC_ERR);
	pair_close(&pair);
}

static void await_event(enum ibv_event_type type)
{
	struct ibv_async_event event;

	REQUIRE_THAT(is_readable(pair.context->async_fd, PATIENCE));
	REQUIRE_OK(ibv_get_async_event(pair.context, &event));
	ibv_ack_async_event(&event);
	REQUIRE_EQUAL(event.event_type, type);
}

static void a_port_follows_its_cable(void)
{
	begin(0);
	inside_plug(0, false);
	await_event(IBV_EVENT_PORT_ERR);
	post_send(&pair.requester, IBV_WR_RDMA_WRITE, 1, 8);
	EXPECT_SEND(&pair.requester, 1, IBV_WC_RETRY_EXC_ERR);
	inside_plug(0, true);
	await_event(IBV_EVENT_PORT_ACTIVE);
	pair_close(&pair);
}

static void join_partition(struct end *end, uint16_t index)
{
	end_raise(end, IBV_QPS_INIT);
	REQUIRE_OK(ibv_modify_qp(end->qp, &(struct ibv_qp_attr){ .pkey_index = index },
				 IBV_QP_PKEY_INDEX));
}

/* Index 1 is a full member of its partition, and index 2 a limited one of another. */
static void partitions_keep_apart(void)
{
	static const uint16_t rows[][3] = { { 1, 1, IBV_WC_SUCCESS },
					    { 0, 1, IBV_WC_RETRY_EXC_ERR },
					    { 2, 2, IBV_WC_RETRY_EXC_ERR } };
	struct options options = defaults;

	options.by_lid = true;
	for (size_t i = 0; i < ARRAY_SIZE(rows); i++) {
		inside_begin(0)->settings.infiniband = true;
		pair_create(&pair, &options);
		join_partition(&pair.requester, rows[i][0]);
		join_partition(&pair.responder, rows[i][1]);
		ends_connect(&pair.requester, &pair.responder);
		post_send(&pair.requester, IBV_WR_RDMA_WRITE, 1, 0);
		EXPECT_SEND(&pair.requester, 1, rows[i][2]);
		pair_close(&pair);
	}
}

static uint64_t time_of_write(uint32_t length)
{
	uint64_t start = clock_now();
	struct request request;

	request_init(&request, &pair.requester, IBV_WR_RDMA_WRITE, 1, 0, length);
	CARRY_OUT(&request);
	return clock_now() - start;
}

static void *query(void *qp)
{
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr attributes;

	return ibv_query_qp(qp, &attributes, IBV_QP_STATE, &init) ? NULL : qp;
}

static void settings_make_things_take_their_time(void)
{
	struct nic_settings *settings = &begin(0)->settings;
	pthread_t threads[4];
	uint64_t start;

	settings->megabits = 8;
	REQUIRE_THAT(time_of_write(20000) >= 20 * MILLISECOND);
	inside_begin(0)->settings.delay = 10 * MILLISECOND;
	REQUIRE_THAT(time_of_write(8) >= 20 * MILLISECOND);

	settings->command_time = 10 * MILLISECOND;
	settings->command_slots = ARRAY_SIZE(threads) / 2;
	start = clock_now();
	for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
		REQUIRE_OK(pthread_create(&threads[i], NULL, query, pair.requester.qp));
	for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
		REQUIRE_OK(pthread_join(threads[i], NULL));
	REQUIRE_THAT(clock_now() - start >= 20 * MILLISECOND);
	inside_begin(0);
	pair_close(&pair);
}

#define for_both(on) for (int(on) = 0; (on) < 2; (on)++)

static void keys_are_reused(void)
{
	for_both(on) {
		uint32_t keys[2];

		begin(on * QUIRK(REUSED_KEYS));
		for (int i = 0; i < 2; i++) {
			struct region region = region_open(pair.requester.pd, SIZE, FULL_ACCESS);

			keys[i] = region.mr->rkey;
			region_close(&region);
		}
		REQUIRE_EQUAL(keys[0] == keys[1], on);
		pair_close(&pair);
	}
}

static void the_psn_is_stale(void)
{
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr now;

	for_both(on) {
		begin(on * QUIRK(STALE_PSN));
		time_of_write(20 * KIB + 1);
		REQUIRE_OK(ibv_query_qp(pair.responder.qp, &now, IBV_QP_RQ_PSN, &init));
		REQUIRE_EQUAL(now.rq_psn, (defaults.first_psn + (on ? 0 : 21)) & 0xffffff);
		pair_close(&pair);
	}
}

static void reset_has_no_way_back(void)
{
	struct ibv_qp_attr attributes;

	for_both(on) {
		int mask;

		begin(on * QUIRK(NO_RESET));
		REQUIRE_OK(ibv_modify_qp(pair.responder.qp,
					 &(struct ibv_qp_attr){ .qp_state = IBV_QPS_RESET },
					 IBV_QP_STATE));
		mask = end_transition(&pair.responder, IBV_QPS_INIT, &attributes);
		REQUIRE_EQUAL(ibv_modify_qp(pair.responder.qp, &attributes, mask), on * EINVAL);
		pair_close(&pair);
	}
}

static void a_fence_loses_successes_and_flushes_nothing(void)
{
	for_both(loses) {
		for_both(sticks) {
			begin(loses * QUIRK(LOST_SUCCESSES) | sticks * QUIRK(NO_FLUSH));
			post_receive(&pair.responder, 1, 8);
			post_receive(&pair.responder, 2, 8);
			post_send(&pair.requester, IBV_WR_SEND, 1, 0);
			EXPECT_SEND(&pair.requester, 1, IBV_WC_SUCCESS);
			end_move(&pair.responder, IBV_QPS_ERR);
			EXPECT_RECEIVE(&pair.responder, 1,
				       loses ? IBV_WC_WR_FLUSH_ERR : IBV_WC_SUCCESS);
			if (!sticks)
				EXPECT_RECEIVE(&pair.responder, 2, IBV_WC_WR_FLUSH_ERR);
			EXPECT_QUIET(pair.responder.receive_cq);
			pair_close(&pair);
		}
	}
}

/* At that rate the message takes over a second. */
static void a_half_filled_shared_receive_is_lost(void)
{
	struct options options = defaults;

	options.with_srq = true;
	options.memory_size = 16 * MIB;
	for_both(on) {
		struct end *end = &pair.responder;

		inside_begin(on * QUIRK(LOST_SHARED_RECEIVE))->settings.megabits = 100;
		pair_open(&pair, &options);
		end->memory.bytes[0] = 0;
		post_receive(end, 1, options.memory_size);
		post_send(&pair.requester, IBV_WR_SEND, 1, options.memory_size);
		AWAIT(peek(end->memory.bytes));
		end_move(end, IBV_QPS_ERR);
		EXPECT_EVENT(pair.context, IBV_EVENT_QP_LAST_WQE_REACHED, end->qp);
		if (!on)
			EXPECT_RECEIVE(end, 1, IBV_WC_WR_FLUSH_ERR);
		EXPECT_QUIET(end->receive_cq);
		end_destroy_qp(&pair.requester);
		memcpy(end->expected, end->memory.bytes, options.memory_size);
		pair_close(&pair);
	}
}

/* The last case: nothing revives it. */
static void dead_firmware_does_nothing(void)
{
	begin(0)->devices[0].died_at = clock_now();
	post_send(&pair.requester, IBV_WR_RDMA_WRITE, 1, 8);
	REQUIRE_THAT(!query(pair.requester.qp));
	await_event(IBV_EVENT_DEVICE_FATAL);
	await_event(IBV_EVENT_PORT_ERR);
	REQUIRE_OK(ibv_modify_qp(pair.requester.qp,
				 &(struct ibv_qp_attr){ .qp_state = IBV_QPS_ERR }, IBV_QP_STATE));
	EXPECT_QUIET(pair.requester.send_cq);
	pair_close(&pair);
}

static const struct test_case cases[] = {
	TEST_CASE(every_operation_works),
	TEST_CASE(a_region_keeps_its_pages),
	TEST_CASE(a_region_follows_pages_that_move),
	TEST_CASE(a_dmabuf_is_reached_at_its_offset),
	TEST_CASE(retries_for_a_receive_run_out),
	TEST_CASE(a_port_follows_its_cable),
	TEST_CASE(partitions_keep_apart),
	TEST_CASE(settings_make_things_take_their_time),
	TEST_CASE(keys_are_reused),
	TEST_CASE(the_psn_is_stale),
	TEST_CASE(reset_has_no_way_back),
	TEST_CASE(a_fence_loses_successes_and_flushes_nothing),
	TEST_CASE(a_half_filled_shared_receive_is_lost),
	TEST_CASE(dead_firmware_does_nothing),
};

int main(int argc, char **argv)
{
	return verbs_main(argc, argv, cases, ARRAY_SIZE(cases));
}
