/*
 * What a NIC writes to a GPU is on its way until the same NIC reads from there. A client sees to
 * that for its home NIC, by a READ from itself.
 */
#include "tests/connectx/inside.h"
#include "tests/memory/specimen.h"

#define SIZE (64 * KIB)

struct gpu_region {
	struct specimen specimen;
	struct ibv_mr *mr;
};

static struct nic_host *host;

static void gpu_open(struct gpu_region *gpu, const char *sort, struct ibv_pd *pd)
{
	struct failure failure = { 0 };

	REQUIRE_THAT(specimen_open(&gpu->specimen, sort, SIZE, &failure));
	gpu->mr = specimen_register(&gpu->specimen, pd,
				    IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE);
	REQUIRE(gpu->mr);
}

static void gpu_close(struct gpu_region *gpu)
{
	REQUIRE_OK(ibv_dereg_mr(gpu->mr));
	specimen_close(&gpu->specimen);
}

/* Returns whether the data is visible when the receive completes, given that @device wrote it. */
static bool arrives_visibly(struct end *from, struct end *to, const struct gpu_region *gpu,
			    enum ibv_wr_opcode opcode, unsigned int device)
{
	struct nic_shared *nic = &host->devices[device];
	uint64_t before = nic->device_writes;
	struct request request;
	bool visible;

	request_init(&request, from, opcode, 1, 0, 4 * KIB);
	request_aim(&request, (struct ibv_sge){ gpu->specimen.address, 4 * KIB, gpu->mr->rkey });
	request_post(&request);
	EXPECT_RECEIVE(to, 1, IBV_WC_SUCCESS);
	REQUIRE(nic->device_writes > before);
	visible = nic->visible_writes == nic->device_writes;
	EXPECT_SEND(from, 1, IBV_WC_SUCCESS);
	return visible;
}

static void a_backup_reads_before_it_delivers(void)
{
	static const char *const sorts[] = { "rocm", "rocm-dmabuf", "cuda", "cuda-dmabuf" };

	for (size_t i = 0; i < ARRAY_SIZE(sorts); i++) {
		struct gpu_region first, second;
		struct pair pair;
		struct end *from = &pair.requester, *to = &pair.responder;

		name_row("%s", sorts[i]);
		host = inside_begin(0);
		pair_open(&pair, &defaults);
		gpu_open(&first, sorts[i], to->pd);
		gpu_open(&second, sorts[i], to->pd);
		REQUIRE_THAT(!arrives_visibly(from, to, &first, IBV_WR_SEND, 0));

		inside_plug(0, false);
		REQUIRE_THAT(arrives_visibly(from, to, &first, IBV_WR_SEND, 1));
		REQUIRE_THAT(arrives_visibly(from, to, &second, IBV_WR_RDMA_WRITE_WITH_IMM, 1));
		gpu_close(&first);
		REQUIRE_THAT(arrives_visibly(from, to, &second, IBV_WR_SEND, 1));
		gpu_close(&second);
		pair_close(&pair);
	}
}

/* With the ports apart, a connection between the two devices is on the backup of one of them. */
static void so_does_a_home_that_the_clients_read_has_left(void)
{
	struct end requesters[2], responders[2], between[2];
	struct ibv_context *contexts[2];
	struct gpu_region gpus[2];
	unsigned int visible = 0;

	host = inside_begin(0);
	inside_isolate(true);
	for (int i = 0; i < 2; i++) {
		struct ibv_pd *own;

		contexts[i] = inside_open(i);
		end_open(&requesters[i], contexts[i], &defaults);
		end_open(&responders[i], contexts[i], &defaults);
		ends_connect(&requesters[i], &responders[i]);
		gpu_open(&gpus[i], "rocm-dmabuf", responders[i].pd);
		end_open(&between[i], contexts[i], &defaults);
		own = between[i].pd;
		between[i].pd = responders[i].pd;
		end_replace_qp(&between[i], between[i].send_cq);
		between[i].pd = own;
	}
	ends_connect(&between[0], &between[1]);
	post_send(&between[0], IBV_WR_RDMA_WRITE, 2, 0);
	EXPECT_SEND(&between[0], 2, IBV_WC_SUCCESS);

	for (int i = 0; i < 2; i++)
		visible +=
			arrives_visibly(&requesters[i], &responders[i], &gpus[i], IBV_WR_SEND, i);
	REQUIRE_EQUAL(visible, 1);

	for (int i = 0; i < 2; i++) {
		gpu_close(&gpus[i]);
		end_close(&between[i]);
		end_close(&requesters[i]);
		end_close(&responders[i]);
		device_close(contexts[i]);
	}
	inside_isolate(false);
}

static const struct test_case cases[] = {
	TEST_CASE(a_backup_reads_before_it_delivers),
	TEST_CASE(so_does_a_home_that_the_clients_read_has_left),
};

int main(int argc, char **argv)
{
	return verbs_main(argc, argv, cases, ARRAY_SIZE(cases));
}
