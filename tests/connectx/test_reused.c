/* Registered memory that is unmapped, and whose address has a new owner, through a failover. */
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "tests/connectx/inside.h"

#define SIZE (64 * KIB)
#define NEW_OWNER 0x5a

static struct pair pair;
static struct region region;

static void replace_pages(struct region *of)
{
	REQUIRE(mmap(of->bytes, SIZE, PROT_READ | PROT_WRITE,
		     MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == of->bytes);
	memset(of->bytes, NEW_OWNER, SIZE);
}

static void abandon_region(struct end *owner)
{
	region = region_open(owner->pd, SIZE, FULL_ACCESS);
	replace_pages(&region);
}

static void end(void)
{
	struct ibv_pd *pd = region.mr->pd;

	REQUIRE_THAT(is_all(region.bytes, SIZE, NEW_OWNER));
	end_destroy_qp(&pair.requester);
	end_destroy_qp(&pair.responder);
	region_close(&region);
	if (pd != pair.responder.pd)
		REQUIRE_OK(ibv_dealloc_pd(pd));
	pair_close(&pair);
}

static void write_to_region(enum ibv_wc_status status)
{
	struct request request;

	request_init(&request, &pair.requester, IBV_WR_RDMA_WRITE, 1, 0, 64);
	request_aim(&request, piece(&region, 0, 64));
	request_post(&request);
	EXPECT_SEND(&pair.requester, 1, status);
}

static void the_backup_has_the_registered_pages(void)
{
	inside_begin(0);
	pair_open(&pair, &defaults);
	EXPECT_WORKING(&pair.requester);
	abandon_region(&pair.responder);
	inside_plug(0, false);
	write_to_region(IBV_WC_SUCCESS);
	end();
}

/* Without a queue pair, nothing is registered in the background. */
static void open_after_abandoning(bool backup_works)
{
	struct ibv_context *context;
	struct ibv_pd *own;

	inside_begin(0);
	inside_plug(1, backup_works);
	context = device_open();
	pair = (struct pair){ .context = context };
	pair.responder.pd = ibv_alloc_pd(context);
	abandon_region(&pair.responder);
	inside_plug(1, true);
	end_open(&pair.requester, context, &defaults);
	end_open(&pair.responder, context, &defaults);
	own = pair.responder.pd;
	pair.responder.pd = region.mr->pd;
	end_replace_qp(&pair.responder, pair.responder.receive_cq);
	pair.responder.pd = own;
	ends_connect(&pair.requester, &pair.responder);
}

static void also_before_the_first_queue_pair(void)
{
	open_after_abandoning(true);
	inside_plug(0, false);
	write_to_region(IBV_WC_SUCCESS);
	end();
}

static void a_region_that_no_backup_has_fails_only_what_uses_it(void)
{
	struct ibv_recv_wr receive = { .sg_list = &(struct ibv_sge){ 0 }, .num_sge = 1 }, *bad;

	open_after_abandoning(false);
	*receive.sg_list = piece(&region, 0, 64);
	REQUIRE_OK(ibv_post_recv(pair.responder.qp, &receive, &bad));
	write_to_region(IBV_WC_SUCCESS);

	inside_plug(0, false);
	post_send(&pair.requester, IBV_WR_RDMA_WRITE, 2, 0);
	EXPECT_SEND(&pair.requester, 2, IBV_WC_SUCCESS);
	write_to_region(IBV_WC_REM_ACCESS_ERR);
	EXPECT_EVENT(pair.context, IBV_EVENT_QP_ACCESS_ERR, pair.responder.qp);
	end();
}

/* Returns what was there, by a WRITE, since the result's address has a new owner too. */
static uint64_t add_to_region(uint64_t amount)
{
	struct end *from = &pair.requester;
	struct region result = region_open(from->pd, SIZE, FULL_ACCESS);
	struct request request;
	uint64_t before, kept;

	replace_pages(&result);
	request_init(&request, from, IBV_WR_ATOMIC_FETCH_AND_ADD, 1, 0, 8);
	request_aim(&request, piece(&region, 0, 8));
	request.local[0] = piece(&result, 0, 8);
	request.send.wr.atomic.compare_add = amount;
	request_post(&request);
	EXPECT_SEND(from, 1, IBV_WC_SUCCESS);

	memcpy(&kept, pair.responder.memory.bytes, sizeof(kept));
	request_init(&request, from, IBV_WR_RDMA_WRITE, 2, 0, 8);
	request.local[0] = piece(&result, 0, 8);
	request_post(&request);
	EXPECT_SEND(from, 2, IBV_WC_SUCCESS);
	memcpy(&before, pair.responder.memory.bytes, sizeof(before));
	memcpy(pair.responder.memory.bytes, &kept, sizeof(kept));
	REQUIRE_THAT(is_all(result.bytes, SIZE, NEW_OWNER));
	region_close(&result);
	return before;
}

static void atomics_reach_the_registered_pages(void)
{
	uint64_t first;

	inside_begin(0);
	pair_open(&pair, &defaults);
	abandon_region(&pair.responder);
	first = add_to_region(5);
	REQUIRE_EQUAL(add_to_region(7), first + 5);
	inside_plug(0, false);
	REQUIRE_EQUAL(add_to_region(0), first + 12);
	end();
}

/* As Docker's default profile does. */
static void forbid_userfaultfd(void)
{
	struct sock_filter rules[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_userfaultfd, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};

	REQUIRE_OK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
	REQUIRE_OK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER,
			 &(struct sock_fprog){ ARRAY_SIZE(rules), rules }));
}

static void all_holds_without_userfaultfd(void)
{
	forbid_userfaultfd();
	open_after_abandoning(false);
	inside_plug(0, false);
	write_to_region(IBV_WC_SUCCESS);
	end();
	atomics_reach_the_registered_pages();
}

/* The last cannot be undone. */
static const struct test_case cases[] = {
	TEST_CASE(the_backup_has_the_registered_pages),
	TEST_CASE(also_before_the_first_queue_pair),
	TEST_CASE(a_region_that_no_backup_has_fails_only_what_uses_it),
	TEST_CASE(atomics_reach_the_registered_pages),
	TEST_CASE(all_holds_without_userfaultfd),
};

int main(int argc, char **argv)
{
	return verbs_main(argc, argv, cases, ARRAY_SIZE(cases));
}
