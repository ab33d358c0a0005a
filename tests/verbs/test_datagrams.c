/* UD queue pairs and address handles. */
#include <sys/mman.h>
#include <unistd.h>

#include "tests/verbs/work.h"

#define GRH ((uint32_t)sizeof(struct ibv_grh))

static struct options datagram_options(void)
{
	struct options options = defaults;

	options.type = IBV_QPT_UD;
	return options;
}

static struct ibv_ah *handle_for(const struct end *from)
{
	struct ibv_ah_attr address = end_address(from->peer);
	struct ibv_ah *ah = ibv_create_ah(from->pd, &address);

	REQUIRE(ah);
	return ah;
}

static uint32_t mtu_of(struct ibv_context *context)
{
	struct ibv_port_attr port;

	REQUIRE_OK(ibv_query_port(context, PORT, &port));
	return 128U << port.active_mtu;
}

/* From the second half of the memory, so that an end can be its own peer. */
static void datagram_init(struct request *request, struct end *from, struct ibv_ah *ah, uint64_t id,
			  uint32_t length)
{
	request_init(request, from, IBV_WR_SEND_WITH_IMM, id, 0, GRH + length);
	request->local[0] = piece(&from->memory, 32 * KIB + id % KIB, length);
	request->send.wr.ud.ah = ah;
	request->send.wr.ud.remote_qpn = from->peer->qp->qp_num;
	request->send.wr.ud.remote_qkey = QUEUE_KEY;
}

static struct ibv_wc expect_datagram(const struct request *request)
{
	struct end *from = request->from, *to = from->peer;
	uint64_t id = request->send.wr_id;
	struct ibv_wc wc = EXPECT_RECEIVE(to, id, IBV_WC_SUCCESS);

	REQUIRE_EQUAL(wc.opcode, IBV_WC_RECV);
	REQUIRE_EQUAL(wc.byte_len, GRH + request->local[0].length);
	REQUIRE_EQUAL(wc.src_qp, from->qp->qp_num);
	REQUIRE_EQUAL(wc.imm_data, request->send.imm_data);
	if (wc.wc_flags & IBV_WC_GRH)
		memcpy(to->expected, to->memory.bytes, GRH);
	memcpy(to->expected + GRH, from->expected + 32 * KIB + id % KIB, request->local[0].length);
	EXPECT_MEMORY(to);
	EXPECT_SEND(from, id, IBV_WC_SUCCESS);
	return wc;
}

static struct ibv_wc deliver(struct end *from, struct ibv_ah *ah, uint64_t id, uint32_t length)
{
	struct request request;

	datagram_init(&request, from, ah, id, length);
	request_post(&request);
	return expect_datagram(&request);
}

static void datagrams_up_to_the_mtu_arrive(void)
{
	struct options options = datagram_options();
	struct request request;
	struct pair pair;

	for (int shared = 0; shared < 2; shared++) {
		struct ibv_ah *ah;

		options.with_srq = shared;
		pair_open(&pair, &options);
		ah = handle_for(&pair.requester);
		for (uint32_t size = 0; size <= mtu_of(pair.context); size = 2 * size ?: 1)
			deliver(&pair.requester, ah, size, size);
		datagram_init(&request, &pair.requester, ah, 7, mtu_of(pair.context) + 1);
		request_post_send(&request);
		EXPECT_SEND(&pair.requester, 7, IBV_WC_LOC_LEN_ERR);
		REQUIRE_OK(ibv_destroy_ah(ah));
		pair_close(&pair);
	}
}

static void a_failed_send_stops_only_the_send_queue_and_only_until_rts(void)
{
	struct options options = datagram_options();
	struct ibv_ah *there, *back;
	struct request request;
	struct pair pair;

	pair_open(&pair, &options);
	there = handle_for(&pair.requester);
	back = handle_for(&pair.responder);
	for (uint64_t id = 0; id < 3; id++) {
		datagram_init(&request, &pair.requester, there, id,
			      id ? 8 : mtu_of(pair.context) + 1);
		request_post_send(&request);
		EXPECT_SEND(&pair.requester, id, id ? IBV_WC_WR_FLUSH_ERR : IBV_WC_LOC_LEN_ERR);
	}
	REQUIRE_EQUAL(end_state(&pair.requester), IBV_QPS_SQE);
	deliver(&pair.responder, back, 3, 100);

	REQUIRE_OK(ibv_modify_qp(pair.requester.qp,
				 &(struct ibv_qp_attr){ .qp_state = IBV_QPS_RTS }, IBV_QP_STATE));
	for (uint64_t id = 4; id < 4 + 2 * options.cap.max_send_wr; id++)
		deliver(&pair.requester, there, id, 100);
	REQUIRE_OK(ibv_destroy_ah(there) || ibv_destroy_ah(back));
	pair_close(&pair);
}

static void the_header_leads_back_to_the_sender(void)
{
	struct options options = datagram_options();
	struct ibv_ah *ah, *back;
	struct ibv_grh grh;
	union ibv_gid gid;
	struct pair pair;
	struct ibv_wc wc;

	pair_open(&pair, &options);
	ah = handle_for(&pair.requester);
	wc = deliver(&pair.requester, ah, 1, 10);
	REQUIRE_EQUAL(wc.wc_flags, IBV_WC_GRH | IBV_WC_WITH_IMM);
	memcpy(&grh, pair.responder.memory.bytes, sizeof(grh));
	REQUIRE_OK(ibv_query_gid(pair.context, PORT, GID_INDEX, &gid));
	REQUIRE(!memcmp(&grh.sgid, &gid, sizeof(gid)) && !memcmp(&grh.dgid, &gid, sizeof(gid)));

	back = ibv_create_ah_from_wc(pair.responder.pd, &wc, &grh, PORT);
	REQUIRE(back);
	deliver(&pair.responder, back, 2, 10);
	REQUIRE_OK(ibv_destroy_ah(back));
	REQUIRE_OK(ibv_destroy_ah(ah));
	pair_close(&pair);
}

static void a_queue_pair_reaches_itself_by_lid(void)
{
	struct options options = datagram_options();
	struct ibv_context *context = device_open();
	struct ibv_ah *ah;
	struct end end;

	options.by_lid = true;
	end_open(&end, context, &options);
	end_raise(&end, IBV_QPS_RTS);
	ah = handle_for(&end);
	REQUIRE_EQUAL(deliver(&end, ah, 1, 100).slid, end_address(&end).dlid);
	REQUIRE_OK(ibv_destroy_ah(ah));
	end_close(&end);
	device_close(context);
}

/* Datagrams keep their order, so once one has arrived, those before it have been dropped. */
static void strays_are_dropped(void)
{
	struct options options = datagram_options();
	struct request stray, good;
	struct end other;
	struct pair pair;
	struct ibv_ah *ah;

	pair_open(&pair, &options);
	end_open(&other, pair.context, &options);
	end_raise(&other, IBV_QPS_INIT);
	post_receive(&other, 0, KIB);
	ah = handle_for(&pair.requester);
	for (uint64_t id = 0; id < 5; id++) {
		name_row("stray %d", (int)id);
		datagram_init(&good, &pair.requester, ah, id, 10);
		request_post_receive(&good);
		datagram_init(&stray, &pair.requester, ah, 100, 5);
		if (id == 0)
			stray.send.wr.ud.remote_qkey++;
		else if (id == 1)
			stray.send.wr.ud.remote_qpn = other.qp->qp_num; /* not ready */
		else if (id == 2)
			stray.send.wr.ud.remote_qpn =
				pair.requester.qp->qp_num; /* has no receive */
		else
			stray.send.wr.ud.remote_qpn =
				id == 3 ? other.qp->qp_num ^ 0x800 : UINT32_MAX;
		request_post_send(&stray);
		EXPECT_SEND(&pair.requester, 100, IBV_WC_SUCCESS);
		good.send.wr.ud.remote_qkey = 0x80000000; /* the queue pair's own */
		request_post_send(&good);
		expect_datagram(&good);
	}
	post_receive(&pair.requester, 0, KIB);
	EXPECT_QUIET(pair.requester.receive_cq);
	REQUIRE_OK(ibv_destroy_ah(ah));
	end_close(&other);
	pair_close(&pair);
}

static void a_burst_loses_nothing_and_needs_its_handle_no_longer(void)
{
	const uint64_t count = 2000;
	struct options options = datagram_options();
	struct request request;
	struct pair pair;
	struct ibv_ah *ah;

	options.cap.max_send_wr = options.cap.max_recv_wr = count;
	pair_open(&pair, &options);
	ah = handle_for(&pair.requester);
	for (uint64_t id = 0; id < count; id++) {
		datagram_init(&request, &pair.requester, ah, id, 0);
		request_post(&request);
	}
	REQUIRE_OK(ibv_destroy_ah(ah));
	for (uint64_t id = 0; id < count; id++) {
		datagram_init(&request, &pair.requester, NULL, id, 0);
		expect_datagram(&request);
	}
	pair_close(&pair);
}

static void a_process_that_is_not_there_holds_nothing_up_for_good(void)
{
	struct options options = datagram_options();
	struct request request;
	struct pair pair;
	struct ibv_ah *ah;

	pair_open(&pair, &options);
	ah = handle_for(&pair.requester);
	for (uint64_t id = 0; id < 200; id++) {
		datagram_init(&request, &pair.requester, ah, id, 10);
		request.send.wr.ud.remote_qpn += 200 << 16;
		request_post_send(&request);
		EXPECT_SEND(&pair.requester, id, IBV_WC_SUCCESS);
	}
	deliver(&pair.requester, ah, 1, 10);
	REQUIRE_OK(ibv_destroy_ah(ah));
	pair_close(&pair);
}

static void a_dmabuf_can_receive(void)
{
	struct options options = datagram_options();
	int fd = memfd_create("receive", MFD_CLOEXEC);
	struct request request;
	struct pair pair;
	struct ibv_ah *ah;
	struct ibv_mr *mr;
	uint8_t got[100];

	pair_open(&pair, &options);
	REQUIRE(fd >= 0 && !ftruncate(fd, 4096));
	mr = ibv_reg_dmabuf_mr(pair.responder.pd, 0, 4096, 0, fd, IBV_ACCESS_LOCAL_WRITE);
	REQUIRE(mr);
	ah = handle_for(&pair.requester);
	datagram_init(&request, &pair.requester, ah, 0, sizeof(got));
	request.remote[0] = (struct ibv_sge){ 0, 4096, mr->lkey };
	request_post(&request);
	EXPECT_RECEIVE(&pair.responder, 0, IBV_WC_SUCCESS);
	EXPECT_SEND(&pair.requester, 0, IBV_WC_SUCCESS);
	REQUIRE_EQUAL(pread(fd, got, sizeof(got), GRH), sizeof(got));
	REQUIRE(!memcmp(got, pair.requester.expected + 32 * (size_t)KIB, sizeof(got)));
	REQUIRE_OK(ibv_destroy_ah(ah) || ibv_dereg_mr(mr) || close(fd));
	pair_close(&pair);
}

static void a_short_receive_is_an_error(void)
{
	struct options options = datagram_options();
	struct request request;
	struct pair pair;
	struct ibv_ah *ah;

	pair_open(&pair, &options);
	ah = handle_for(&pair.requester);
	datagram_init(&request, &pair.requester, ah, 1, 10);
	request.remote[0].length--;
	request_post(&request);
	EXPECT_RECEIVE(&pair.responder, 1, IBV_WC_LOC_LEN_ERR);
	EXPECT_SEND(&pair.requester, 1, IBV_WC_SUCCESS);
	REQUIRE_EQUAL(end_state(&pair.responder), IBV_QPS_ERR);
	REQUIRE_OK(ibv_destroy_ah(ah));
	pair_close(&pair);
}

static void bad_requests_and_addresses_are_refused(void)
{
	struct options options = datagram_options();
	struct ibv_ah_attr address;
	struct ibv_send_wr *bad;
	struct request request;
	struct pair pair;
	struct end *end = &pair.requester;

	pair_open(&pair, &options);
	datagram_init(&request, end, NULL, 1, 10);
	REQUIRE_EQUAL(ibv_post_send(end->qp, &request.send, &bad), EINVAL);
	request.send.wr.ud.ah = handle_for(end);
	request.send.opcode = IBV_WR_RDMA_WRITE;
	REQUIRE_EQUAL(ibv_post_send(end->qp, &request.send, &bad), EINVAL);
	REQUIRE_OK(ibv_destroy_ah(request.send.wr.ud.ah));

	REQUIRE_REFUSED(ibv_create_ah(end->pd, &(struct ibv_ah_attr){ .port_num = PORT }), EINVAL);
	address = end_address(end);
	address.port_num = 9;
	REQUIRE_REFUSED(ibv_create_ah(end->pd, &address), EINVAL);
	address.port_num = PORT;
	address.grh.dgid.raw[0] ^= 3;
	REQUIRE_REFUSED(ibv_create_ah(end->pd, &address), EHOSTUNREACH);
	pair_close(&pair);
}

/* UCX does that as it shuts down. A NIC would fill pages that nobody sees any more. */
static void a_receive_that_was_unmapped_does_no_harm(void)
{
	struct options options = datagram_options();
	void *page =
		mmap(NULL, 4 * KIB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	struct ibv_sge gone = { (uintptr_t)page, 4 * KIB, 0 };
	struct ibv_recv_wr receive = { .sg_list = &gone, .num_sge = 1 }, *refused;
	struct request request;
	struct end doomed;
	struct pair pair;
	struct ibv_ah *ah;
	struct ibv_mr *mr;

	pair_open(&pair, &options);
	end_open(&doomed, pair.context, &options);
	end_raise(&doomed, IBV_QPS_RTS);
	ah = handle_for(&pair.requester);
	deliver(&pair.requester, ah, 1, 10); /* so that nothing new is mapped in its place */
	mr = ibv_reg_mr(doomed.pd, page, 4 * KIB, IBV_ACCESS_LOCAL_WRITE);
	REQUIRE(mr);
	gone.lkey = mr->lkey;
	REQUIRE_OK(ibv_post_recv(doomed.qp, &receive, &refused));
	REQUIRE_OK(munmap(page, 4 * KIB));

	datagram_init(&request, &pair.requester, ah, 2, 10);
	request.send.wr.ud.remote_qpn = doomed.qp->qp_num;
	request_post_send(&request);
	EXPECT_SEND(&pair.requester, 2, IBV_WC_SUCCESS);
	deliver(&pair.requester, ah, 3, 10);
	REQUIRE_OK(ibv_dereg_mr(mr));
	REQUIRE_OK(ibv_destroy_ah(ah));
	end_close(&doomed);
	pair_close(&pair);
}

static const struct test_case cases[] = {
	TEST_CASE(a_receive_that_was_unmapped_does_no_harm),
	TEST_CASE(datagrams_up_to_the_mtu_arrive),
	TEST_CASE(a_failed_send_stops_only_the_send_queue_and_only_until_rts),
	TEST_CASE(the_header_leads_back_to_the_sender),
	TEST_CASE(a_queue_pair_reaches_itself_by_lid),
	TEST_CASE(strays_are_dropped),
	TEST_CASE(a_burst_loses_nothing_and_needs_its_handle_no_longer),
	TEST_CASE(a_process_that_is_not_there_holds_nothing_up_for_good),
	TEST_CASE(a_dmabuf_can_receive),
	TEST_CASE(a_short_receive_is_an_error),
	TEST_CASE(bad_requests_and_addresses_are_refused),
};

int main(int argc, char **argv)
{
	return verbs_main(argc, argv, cases, ARRAY_SIZE(cases));
}
