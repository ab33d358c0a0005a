/*
 * Under callgrind: makes a dump of each post of an 8-byte WRITE, and of each poll that completes
 * one, on a queue pair connected to itself. Usage: one_write DEVICE
 */
#include <err.h>
#include <infiniband/verbs.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <valgrind/callgrind.h>

#define WARM_UP 20
#define SAMPLES 41
#define GID_INDEX 1

static uint64_t words[2];

static struct ibv_context *open_device(const char *name)
{
	for (struct ibv_device **device = ibv_get_device_list(NULL); device && *device; device++)
		if (!strcmp(ibv_get_device_name(*device), name))
			return ibv_open_device(*device);
	return NULL;
}

static bool connect_to_itself(struct ibv_qp *qp)
{
	static const struct {
		enum ibv_qp_state state;
		int mask;
	} steps[] = {
		{ IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS },
		{ IBV_QPS_RTR, IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
				       IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER },
		{ IBV_QPS_RTS, IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
				       IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC },
	};
	struct ibv_qp_attr attributes = {
		.port_num = 1,
		.qp_access_flags = IBV_ACCESS_REMOTE_WRITE,
		.path_mtu = IBV_MTU_1024,
		.dest_qp_num = qp->qp_num,
		.timeout = 22,
		.ah_attr = { .is_global = 1,
			     .port_num = 1,
			     .grh = { .sgid_index = GID_INDEX, .hop_limit = 1 } },
	};
	int error = ibv_query_gid(qp->context, 1, GID_INDEX, &attributes.ah_attr.grh.dgid);

	for (size_t i = 0; i < sizeof(steps) / sizeof(*steps) && !error; i++) {
		attributes.qp_state = steps[i].state;
		error = ibv_modify_qp(qp, &attributes, IBV_QP_STATE | steps[i].mask);
	}
	return !error;
}

static void write_once(struct ibv_qp *qp, const struct ibv_mr *mr, bool sampled)
{
	struct ibv_sge source = { (uintptr_t)&words[0], sizeof(words[0]), mr->lkey };
	struct ibv_send_wr *refused, write = {
		.wr_id = ++words[0],
		.sg_list = &source,
		.num_sge = 1,
		.opcode = IBV_WR_RDMA_WRITE,
		.send_flags = IBV_SEND_SIGNALED,
		.wr.rdma = { .remote_addr = (uintptr_t)&words[1], .rkey = mr->rkey },
	};
	struct ibv_wc wc;
	int result;

	CALLGRIND_ZERO_STATS;
	CALLGRIND_TOGGLE_COLLECT;
	result = ibv_post_send(qp, &write, &refused);
	CALLGRIND_TOGGLE_COLLECT;
	if (result)
		errx(EXIT_FAILURE, "cannot post: %s", strerror(result));
	if (sampled)
		CALLGRIND_DUMP_STATS_AT("post");
	do {
		CALLGRIND_ZERO_STATS;
		CALLGRIND_TOGGLE_COLLECT;
		result = ibv_poll_cq(qp->send_cq, 1, &wc);
		CALLGRIND_TOGGLE_COLLECT;
		/* valgrind runs one thread at a time, and the connection is made by the others. */
		if (!result && !sampled)
			usleep(1000);
	} while (!result);
	if (sampled)
		CALLGRIND_DUMP_STATS_AT("poll");
	if (result < 0 || wc.status || wc.wr_id != words[0] || words[1] != words[0])
		errx(EXIT_FAILURE, "the WRITE failed");
}

/* libc's system calls cost more once a process has threads, as Tandem's and most jobs do. */
static void *idle(void *argument)
{
	pause();
	return argument;
}

int main(int argc, char **argv)
{
	struct ibv_context *context = argc == 2 ? open_device(argv[1]) : NULL;
	struct ibv_pd *pd = context ? ibv_alloc_pd(context) : NULL;
	struct ibv_cq *cq = pd ? ibv_create_cq(context, 8, NULL, NULL, 0) : NULL;
	struct ibv_mr *mr = cq ? ibv_reg_mr(pd, words, sizeof(words),
					    IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE) :
				 NULL;
	struct ibv_qp_init_attr init = {
		.send_cq = cq, .recv_cq = cq, .cap = { 4, 1, 1, 1, 0 }, .qp_type = IBV_QPT_RC
	};
	struct ibv_qp *qp = mr ? ibv_create_qp(pd, &init) : NULL;
	pthread_t thread;

	if (!qp || !connect_to_itself(qp) || pthread_create(&thread, NULL, idle, NULL))
		err(EXIT_FAILURE, "cannot set up");
	CALLGRIND_START_INSTRUMENTATION;
	for (int i = 0; i < WARM_UP + SAMPLES; i++)
		write_once(qp, mr, i >= WARM_UP);
	return EXIT_SUCCESS;
}
