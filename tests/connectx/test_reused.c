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

static void abandon_region(struct end *owner)
{
	region = region_open(owner->pd, SIZE, FULL_ACCESS);
	REQUIRE(mmap(region.bytes, SIZE, PROT_READ | PROT_WRITE,
		     MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == region.bytes);
	memset(region.bytes, NEW_OWNER, SIZE);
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

/* Before its first queue pair a device has no backups, so they would pin what is there later. */
static void open_after_abandoning(void)
{
	struct ibv_context *context;
	struct ibv_pd *own;

	inside_begin(0);
	context = device_open();
	pair = (struct pair){ .context = context };
	pair.responder.pd = ibv_alloc_pd(context);
	abandon_region(&pair.responder);
	end_open(&pair.requester, context, &defaults);
	end_open(&pair.responder, context, &defaults);
	own = pair.responder.pd;
	pair.responder.pd = region.mr->pd;
	end_replace_qp(&pair.responder, pair.responder.receive_cq);
	pair.responder.pd = own;
	ends_connect(&pair.requester, &pair.responder);
}

static void a_region_that_no_backup_has_fails_only_what_uses_it(void)
{
	struct ibv_recv_wr receive = { .sg_list = &(struct ibv_sge){ 0 }, .num_sge = 1 }, *bad;

	open_after_abandoning();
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

static void an_atomic_leaves_the_new_owner_alone(void)
{
	struct request request;

	inside_begin(0);
	pair_open(&pair, &defaults);
	abandon_region(&pair.responder);
	request_init(&request, &pair.requester, IBV_WR_ATOMIC_FETCH_AND_ADD, 1, 0, 8);
	request_aim(&request, piece(&region, 0, 8));
	request_post(&request);
	EXPECT_SEND(&pair.requester, 1, IBV_WC_REM_ACCESS_ERR);
	EXPECT_EVENT(pair.context, IBV_EVENT_QP_ACCESS_ERR, pair.responder.qp);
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

static void without_userfaultfd_the_backups_pin_at_once(void)
{
	forbid_userfaultfd();
	open_after_abandoning();
	inside_plug(0, false);
	write_to_region(IBV_WC_SUCCESS);
	end();
}

/* The last cannot be undone. */
static const struct test_case cases[] = {
	TEST_CASE(the_backup_has_the_registered_pages),
	TEST_CASE(a_region_that_no_backup_has_fails_only_what_uses_it),
	TEST_CASE(an_atomic_leaves_the_new_owner_alone),
	TEST_CASE(without_userfaultfd_the_backups_pin_at_once),
};

int main(int argc, char **argv)
{
	return verbs_main(argc, argv, cases, ARRAY_SIZE(cases));
}
