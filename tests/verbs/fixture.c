#include "tests/verbs/fixture.h"

#include <poll.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/support/isolate.h"

const struct options defaults = {
	.memory_size = 64 * KIB,
	.type = IBV_QPT_RC,
	.cap = { .max_send_wr = 128,
		 .max_recv_wr = 128,
		 .max_send_sge = 6,
		 .max_recv_sge = 6,
		 .max_inline_data = 512 },
	.qp_access = REMOTE_ACCESS,
	.first_psn = 0xfffff0, /* close to where 24 bits wrap */
	.max_rd_atomic = 16,
	.rnr_retry = 7,
	.min_rnr_timer = 12,
};

static const char *device_name(void)
{
	return getenv("TEST_NIC") ?: "tandem0";
}

bool device_is_nic(void)
{
	return getenv("TEST_NIC");
}

bool device_is_rxe(void)
{
	return strncmp(device_name(), "rxe", strlen("rxe")) == 0 && !getenv("TEST_STAGED");
}

int verbs_main(int argc, char **argv, const struct test_case *cases, size_t count)
{
	if (!device_is_nic())
		isolate_network();
	return test_main(argc, argv, cases, count);
}

struct ibv_context *device_open(void)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);
	struct ibv_context *context = NULL;

	REQUIRE(devices);
	for (struct ibv_device **device = devices; *device && !context; device++)
		if (strcmp(ibv_get_device_name(*device), device_name()) == 0)
			context = ibv_open_device(*device);
	ibv_free_device_list(devices);
	REQUIRE_AT(HERE, context, "cannot open %s", device_name());
	return context;
}

void device_close(struct ibv_context *context)
{
	struct ibv_async_event event;

	if (is_readable(context->async_fd, 0)) {
		REQUIRE_OK(ibv_get_async_event(context, &event));
		fail_at(HERE, "unexpected event: %s", ibv_event_type_str(event.event_type));
	}
	REQUIRE_OK(ibv_close_device(context));
	forget_row();
}

struct region region_open(struct ibv_pd *pd, size_t size, unsigned int access)
{
	struct region region = { .size = size };

	region.bytes = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	REQUIRE(region.bytes != MAP_FAILED);
	region.mr = ibv_reg_mr(pd, region.bytes, size, access);
	REQUIRE(region.mr);
	return region;
}

void region_close(struct region *region)
{
	if (region->mr)
		REQUIRE_OK(ibv_dereg_mr(region->mr));
	REQUIRE_OK(munmap(region->bytes, region->size));
}

struct ibv_qp_init_attr end_qp_attributes(const struct end *end)
{
	return (struct ibv_qp_init_attr){
		.qp_context = (void *)end,
		.send_cq = end->send_cq,
		.recv_cq = end->receive_cq,
		.srq = end->srq,
		.cap = end->options.cap,
		.qp_type = end->options.type,
		.sq_sig_all = end->options.signal_all,
	};
}

/* With room for a queue that was rounded up. */
static struct ibv_cq *create_cq(struct end *end, uint32_t depth)
{
	struct ibv_cq *cq = ibv_create_cq(end->context, 2 * depth + 64, end, end->channel, 0);

	REQUIRE(cq);
	return cq;
}

static void create_qp(struct end *end)
{
	struct ibv_qp_init_attr plain = end_qp_attributes(end);
	struct ibv_qp_init_attr_ex attributes = {
		.comp_mask = IBV_QP_INIT_ATTR_PD |
			     (end->options.extended ? IBV_QP_INIT_ATTR_SEND_OPS_FLAGS : 0),
		.pd = end->pd,
		.send_ops_flags = end->options.extended,
	};

	memcpy(&attributes, &plain, offsetof(struct ibv_qp_init_attr_ex, comp_mask));
	end->qp = ibv_create_qp_ex(end->context, &attributes);
	REQUIRE(end->qp);
	end->options.cap = attributes.cap;
}

/* A memfd that cannot be sealed is not mapped, so no NIC can reach it. */
static struct ibv_mr *register_unreachable(struct ibv_pd *pd)
{
	int fd = memfd_create("unreachable", MFD_CLOEXEC);
	struct ibv_mr *mr = ftruncate(fd, 1) ? NULL : ibv_reg_dmabuf_mr(pd, 0, 1, 0, fd, 0);

	REQUIRE(mr && !close(fd));
	return mr;
}

void end_open(struct end *end, struct ibv_context *context, const struct options *options)
{
	struct ibv_srq_init_attr shared = { .srq_context = end,
					    .attr = { options->cap.max_recv_wr,
						      options->cap.max_recv_sge, 0 } };

	*end = (struct end){ .options = *options, .context = context, .peer = end };
	end->pd = ibv_alloc_pd(context);
	REQUIRE(end->pd);
	if (getenv("TEST_STAGED"))
		end->unreachable = register_unreachable(end->pd);
	if (options->with_channel) {
		end->channel = ibv_create_comp_channel(context);
		REQUIRE(end->channel);
	}
	end->send_cq = create_cq(end, options->cap.max_send_wr);
	end->receive_cq = create_cq(end, options->cap.max_recv_wr);

	if (options->with_srq) {
		end->srq = ibv_create_srq(end->pd, &shared);
		REQUIRE(end->srq);
	}
	create_qp(end);

	end->memory = region_open(end->pd, options->memory_size, FULL_ACCESS);
	end->expected = malloc(options->memory_size);
	REQUIRE(end->expected);
	end_refill(end, 0, options->memory_size);
}

void end_destroy_qp(struct end *end)
{
	REQUIRE_OK(ibv_destroy_qp(end->qp));
	end->qp = NULL;
}

void end_replace_qp(struct end *end, struct ibv_cq *cq)
{
	struct ibv_qp_init_attr attributes = end_qp_attributes(end);

	end_destroy_qp(end);
	attributes.send_cq = attributes.recv_cq = cq;
	end->qp = ibv_create_qp(end->pd, &attributes);
	REQUIRE(end->qp);
}

static void check_drained(struct ibv_cq *cq)
{
	struct ibv_wc wc;

	REQUIRE_AT(HERE, ibv_poll_cq(cq, 1, &wc) == 0, "unexpected completion of %llu: %s",
		   (unsigned long long)wc.wr_id, ibv_wc_status_str(wc.status));
}

/* Destroying a queue pair takes its completions and events with it, so look before. */
static void check_finished(const struct end *end)
{
	check_drained(end->send_cq);
	check_drained(end->receive_cq);
	REQUIRE(!is_readable(end->context->async_fd, 0));
}

void end_close(struct end *end)
{
	check_finished(end);
	if (end->qp)
		end_destroy_qp(end);
	if (end->srq)
		REQUIRE_OK(ibv_destroy_srq(end->srq));
	EXPECT_MEMORY(end);
	free(end->expected);
	region_close(&end->memory);
	if (end->unreachable)
		REQUIRE_OK(ibv_dereg_mr(end->unreachable));
	REQUIRE_OK(ibv_destroy_cq(end->send_cq));
	REQUIRE_OK(ibv_destroy_cq(end->receive_cq));
	if (end->channel)
		REQUIRE_OK(ibv_destroy_comp_channel(end->channel));
	REQUIRE_OK(ibv_dealloc_pd(end->pd));
}

struct ibv_ah_attr end_address(const struct end *end)
{
	struct ibv_ah_attr address = { .port_num = PORT };
	struct ibv_port_attr port;

	if (end->options.by_lid) {
		REQUIRE_OK(ibv_query_port(end->context, PORT, &port));
		address.dlid = port.lid;
		return address;
	}
	address.is_global = 1;
	address.grh.sgid_index = GID_INDEX;
	address.grh.hop_limit = 1;
	REQUIRE_OK(ibv_query_gid(end->context, PORT, GID_INDEX, &address.grh.dgid));
	return address;
}

int end_transition(const struct end *end, enum ibv_qp_state state, struct ibv_qp_attr *attributes)
{
	bool reliable = end->options.type == IBV_QPT_RC,
	     datagrams = end->options.type == IBV_QPT_UD;

	*attributes = (struct ibv_qp_attr){
		.qp_state = state,
		.port_num = PORT,
		.qkey = QUEUE_KEY,
		.qp_access_flags = end->options.qp_access,
		.path_mtu = IBV_MTU_1024,
		.rq_psn = end->options.first_psn & 0xffffff,
		.max_dest_rd_atomic = end->options.max_rd_atomic,
		.min_rnr_timer = end->options.min_rnr_timer,
		.sq_psn = end->options.first_psn & 0xffffff,
		.timeout = 14, /* 67 ms, so that the retries run out in about half a second */
		.retry_cnt = 7,
		.rnr_retry = end->options.rnr_retry,
		.max_rd_atomic = end->options.max_rd_atomic,
	};
	switch (state) {
	case IBV_QPS_INIT:
		return IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT |
		       (datagrams ? IBV_QP_QKEY : IBV_QP_ACCESS_FLAGS);
	case IBV_QPS_RTR:
		if (datagrams)
			return IBV_QP_STATE;
		attributes->ah_attr = end_address(end->peer);
		attributes->dest_qp_num = end->peer->qp->qp_num;
		return IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
		       IBV_QP_RQ_PSN |
		       (reliable ? IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER : 0);
	case IBV_QPS_RTS:
		return IBV_QP_STATE | IBV_QP_SQ_PSN |
		       (reliable ? IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
					   IBV_QP_MAX_QP_RD_ATOMIC :
				   0);
	default:
		return IBV_QP_STATE;
	}
}

void end_move(struct end *end, enum ibv_qp_state state)
{
	struct ibv_qp_attr attributes;
	int mask = end_transition(end, state, &attributes);

	REQUIRE_OK(ibv_modify_qp(end->qp, &attributes, mask));
}

void end_raise(struct end *end, enum ibv_qp_state state)
{
	for (enum ibv_qp_state next = end_state(end) + 1; next <= state; next++)
		end_move(end, next);
}

enum ibv_qp_state end_state(const struct end *end)
{
	struct ibv_qp_init_attr initial;
	struct ibv_qp_attr attributes;

	REQUIRE_OK(ibv_query_qp(end->qp, &attributes, IBV_QP_STATE, &initial));
	return attributes.qp_state;
}

void ends_connect(struct end *one, struct end *other)
{
	one->peer = other;
	other->peer = one;
	end_raise(one, IBV_QPS_RTS);
	end_raise(other, IBV_QPS_RTS);
}

void pair_create(struct pair *pair, const struct options *options)
{
	pair->context = device_open();
	end_open(&pair->requester, pair->context, options);
	end_open(&pair->responder, pair->context, options);
	pair->requester.peer = &pair->responder;
	pair->responder.peer = &pair->requester;
}

void pair_open(struct pair *pair, const struct options *options)
{
	pair_create(pair, options);
	ends_connect(&pair->requester, &pair->responder);
}

void pair_close(struct pair *pair)
{
	check_finished(&pair->responder);
	end_close(&pair->requester);
	end_close(&pair->responder);
	device_close(pair->context);
}

void fill(uint8_t *bytes, size_t length)
{
	static atomic_uint_fast64_t calls;
	uint64_t state = ++calls * UINT64_C(0x9e3779b97f4a7c15);

	for (size_t at = 0; at < length; at += sizeof(state)) {
		uint64_t word;

		state ^= state << 13;
		state ^= state >> 7;
		state ^= state << 17;
		word = state | UINT64_C(0x0101010101010101);
		if (length - at >= sizeof(word))
			memcpy(bytes + at, &word, sizeof(word));
		else
			memcpy(bytes + at, &word, length - at);
	}
}

bool is_all(const uint8_t *bytes, size_t length, uint8_t value)
{
	return length == 0 || (bytes[0] == value && memcmp(bytes, bytes + 1, length - 1) == 0);
}

void end_refill(struct end *end, size_t offset, size_t length)
{
	fill(end->expected + offset, length);
	memcpy(end->memory.bytes + offset, end->expected + offset, length);
}

void end_store(struct end *end, size_t offset, uint64_t value)
{
	memcpy(end->expected + offset, &value, sizeof(value));
	memcpy(end->memory.bytes + offset, &value, sizeof(value));
}

void expect_memory(struct place place, const struct end *end)
{
	const uint8_t *bytes = end->memory.bytes;

	if (memcmp(bytes, end->expected, end->memory.size) == 0) {
		test_passed();
		return;
	}
	for (size_t at = 0; at < end->memory.size; at++)
		if (bytes[at] != end->expected[at])
			fail_at(place, "byte %zu is %#x, not %#x", at, bytes[at],
				end->expected[at]);
	fail_at(place, "memory was still changing");
}

bool is_readable(int descriptor, uint64_t wait)
{
	struct pollfd entry = { .fd = descriptor, .events = POLLIN };

	return poll(&entry, 1, wait / MILLISECOND) == 1 && (entry.revents & POLLIN);
}

void expect_event(struct place place, struct ibv_context *context, enum ibv_event_type type,
		  const void *element)
{
	struct ibv_async_event event;

	REQUIRE_AT(place, is_readable(context->async_fd, PATIENCE), "no event \"%s\"",
		   ibv_event_type_str(type));
	REQUIRE_EQUAL_AT(place, ibv_get_async_event(context, &event), 0);
	ibv_ack_async_event(&event);
	REQUIRE_AT(place, event.event_type == type, "the event is \"%s\", not \"%s\"",
		   ibv_event_type_str(event.event_type), ibv_event_type_str(type));
	/* All that it can be are pointers, in one union. */
	REQUIRE_AT(place, event.element.qp == element, "the event concerns another object");
}
