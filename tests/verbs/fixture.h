/*
 * Queue pairs to test with, made through the public interface of libibverbs alone.
 *
 * Each end has registered memory full of a pattern, and a copy of what that memory should hold.
 * Closing an end compares the two and looks for completions that nobody expected; closing the
 * device looks for asynchronous events. So every test also shows that nothing else happened.
 */
#pragma once

#include <infiniband/verbs.h>
#include <string.h>

#include "tests/verbs/check.h"

#define PORT 1
#define GID_INDEX 0
#define QUEUE_KEY 0x11223344

#define REMOTE_ACCESS (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC)
#define FULL_ACCESS (IBV_ACCESS_LOCAL_WRITE | REMOTE_ACCESS)

struct options {
	size_t memory_size;
	enum ibv_qp_type type;
	struct ibv_qp_cap cap;
	uint64_t extended; /* send_ops_flags, or 0 for a plain queue pair */
	bool with_srq;	   /* of its own, as large as `cap` says */
	bool signal_all;
	bool with_channel;
	bool by_lid;
	unsigned int qp_access;
	uint32_t first_psn;
	uint8_t max_rd_atomic;
	uint8_t rnr_retry;
	uint8_t min_rnr_timer;
};

extern const struct options defaults;

/* Registered pages, zero at first. */
struct region {
	uint8_t *bytes;
	size_t size;
	struct ibv_mr *mr;
};

struct end {
	struct options options; /* with the capabilities that the queue pair really got */
	struct ibv_context *context;
	struct ibv_pd *pd;
	struct ibv_comp_channel *channel;
	struct ibv_cq *send_cq, *receive_cq;
	struct ibv_srq *srq;
	struct ibv_qp *qp;
	struct region memory;
	struct ibv_mr *unreachable; /* with TEST_STAGED set, it has a NIC stage the queue pair */
	uint8_t *expected;
	struct end *peer;
};

struct pair {
	struct ibv_context *context;
	struct end requester, responder;
};

/* Whether TEST_NIC names a NIC that Tandem stands in for. If not, the device is tandem0. */
bool device_is_nic(void);

/* For the few places where rxe departs from the specification. */
bool device_is_rxe(void);

/* test_main(), in a network namespace of its own unless it needs the NIC's. */
int verbs_main(int argc, char **argv, const struct test_case *cases, size_t count);

struct ibv_context *device_open(void);
void device_close(struct ibv_context *context);

/* A test may deregister the region itself, and then clears `mr`. */
struct region region_open(struct ibv_pd *pd, size_t size, unsigned int access);
void region_close(struct region *region);

/* Opens an end in RESET, as its own peer. A test that destroys the queue pair clears `qp`. */
void end_open(struct end *end, struct ibv_context *context, const struct options *options);
void end_close(struct end *end);
struct ibv_qp_init_attr end_qp_attributes(const struct end *end);
void end_destroy_qp(struct end *end);
/* Gives the end a new queue pair, both of whose queues complete on `cq`. */
void end_replace_qp(struct end *end, struct ibv_cq *cq);

struct ibv_ah_attr end_address(const struct end *end);
/* Fills in the step to `state` on the way up from RESET, and returns its required mask. */
int end_transition(const struct end *end, enum ibv_qp_state state, struct ibv_qp_attr *attributes);
void end_move(struct end *end, enum ibv_qp_state state);
/* Takes every step from the present state up to `state`. */
void end_raise(struct end *end, enum ibv_qp_state state);
enum ibv_qp_state end_state(const struct end *end);
void ends_connect(struct end *one, struct end *other);

/* pair_create leaves both ends in RESET; pair_open connects them. */
void pair_create(struct pair *pair, const struct options *options);
void pair_open(struct pair *pair, const struct options *options);
void pair_close(struct pair *pair);

/* Writes a pattern that has no zero byte, and differs from call to call. */
void fill(uint8_t *bytes, size_t length);
bool is_all(const uint8_t *bytes, size_t length, uint8_t value);
/* Changes an end's memory as its owner would: `expected` follows. */
void end_refill(struct end *end, size_t offset, size_t length);
void end_store(struct end *end, size_t offset, uint64_t value);

void expect_memory(struct place place, const struct end *end);
#define EXPECT_MEMORY(end) expect_memory(HERE, end)

bool is_readable(int descriptor, uint64_t wait);
/* Takes and acknowledges the next asynchronous event, which concerns @element. */
void expect_event(struct place place, struct ibv_context *context, enum ibv_event_type type,
		  const void *element);
#define EXPECT_EVENT(context, type, element) expect_event(HERE, context, type, element)
