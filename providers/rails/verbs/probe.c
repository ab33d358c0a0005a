/*
 * Whether PSN mode is sound on a NIC. Verbs does not promise that ibv_query_qp() reports the PSN
 * that a responder expects now: irdma, for one, repeats what it was given. So a queue pair writes
 * to itself, and is asked while it works and again once it is fenced.
 */
#include "common/clock.h"
#include "common/say.h"
#include "providers/rails/verbs/nic.h"

#define PACKETS 3
#define PACKET_SIZE 256
/* So that the count has to wrap, too. */
#define FIRST_PSN ((1U << PSN_BITS) - 2)
#define PROBE_TIME SECOND

struct probe {
	struct job job;
	struct nic *nic;
	struct wiring wiring;
	bool ethernet, unfenceable;
	enum verdict verdict;
	uint8_t buffer[2][PACKETS * PACKET_SIZE];
};

static bool writes_to_itself(struct probe *probe, struct ibv_qp *qp, const struct ibv_mr *mr)
{
	struct ibv_sge source = { (uintptr_t)probe->buffer[0], sizeof(probe->buffer[0]), mr->lkey };
	struct ibv_send_wr *refused, write = {
		.sg_list = &source,
		.num_sge = 1,
		.opcode = IBV_WR_RDMA_WRITE,
		.send_flags = IBV_SEND_SIGNALED,
		.wr.rdma = { .remote_addr = (uintptr_t)probe->buffer[1], .rkey = mr->rkey },
	};
	const struct timespec moment = clock_timespec(50 * MICROSECOND);
	uint64_t deadline = clock_now() + PROBE_TIME;
	struct ibv_wc wc;
	int got;

	probe->wiring.remote.qp_numbers[LANE_MAIN] = qp->qp_num;
	if (wire_connect(qp, &probe->wiring, LANE_MAIN) || ibv_post_send(qp, &write, &refused))
		return false;
	while (!(got = ibv_poll_cq(qp->send_cq, 1, &wc)) && clock_now() < deadline)
		nanosleep(&moment, NULL);
	return got == 1 && wc.status == IBV_WC_SUCCESS;
}

static bool reports_live_psn(struct ibv_qp *qp)
{
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr now;

	return !ibv_query_qp(qp, &now, IBV_QP_RQ_PSN, &init) &&
	       (now.rq_psn - FIRST_PSN) % (1U << PSN_BITS) == PACKETS;
}

/*
 * Under adaptive routing packets are placed out of order, and the PSN is only a lower bound. On
 * Ethernet a queue pair has to ask for that, which Tandem's never do. On InfiniBand the subnet
 * manager decides, so only the provider's own promise counts.
 */
static bool places_in_order(const struct probe *probe, struct ibv_qp *qp)
{
	return probe->ethernet || ibv_query_qp_data_in_order(qp, IBV_WR_RDMA_WRITE, 0) == 1;
}

static enum verdict judge(struct probe *probe, struct ibv_qp *qp, const struct ibv_mr *mr)
{
	bool sound = writes_to_itself(probe, qp, mr) && reports_live_psn(qp) &&
		     places_in_order(probe, qp);
	struct ibv_recv_wr *refused, marker = { 0 };

	sound &= !ibv_modify_qp(qp, &(struct ibv_qp_attr){ .qp_state = IBV_QPS_ERR }, IBV_QP_STATE);
	probe->unfenceable = ibv_post_recv(qp, &marker, &refused);
	return sound && reports_live_psn(qp) ? VERDICT_PSN : VERDICT_COUNT;
}

static void run(struct job *job)
{
	struct probe *probe = container_of(job, struct probe, job);
	struct ibv_pd *pd = probe->wiring.pd;
	struct ibv_mr *mr = ibv_reg_mr(pd, probe->buffer, sizeof(probe->buffer),
				       IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE);
	struct ibv_cq *cq = mr ? ibv_create_cq(pd->context, 2, NULL, NULL, 0) : NULL;
	struct ibv_qp_init_attr init = {
		.send_cq = cq, .recv_cq = cq, .cap = { 1, 1, 1, 1, 0 }, .qp_type = IBV_QPT_RC
	};
	struct ibv_qp *qp = cq ? ibv_create_qp(pd, &init) : NULL;

	probe->verdict = qp ? judge(probe, qp, mr) : VERDICT_COUNT;
	if (qp)
		ibv_destroy_qp(qp);
	if (cq)
		ibv_destroy_cq(cq);
	if (mr)
		ibv_dereg_mr(mr);
}

static void done(struct job *job)
{
	struct probe *probe = container_of(job, struct probe, job);
	struct nic *nic = probe->nic;

	/* If the port went down meanwhile, the probe has shown nothing. */
	if (probe->verdict == VERDICT_PSN || !nic->rail->rail.down)
		nic->verdict = probe->verdict;
	/* bnxt_re, before rdma-core 47. */
	if (probe->unfenceable && !nic->rail->rail.down)
		say("unprotected: the provider of %s takes no receive in the error state, so its queue pairs cannot be fenced; a newer rdma-core may",
		    nic->rail->rail.card.name);
	nic->probe = NULL;
	free(probe);
	nic_put(nic);
}

void probe_start(struct nic *nic)
{
	struct verbs_rail *rail = nic->rail;
	struct probe *probe;

	if (nic->probe)
		return;
	probe = rail->config->mode == MODE_AUTOMATIC ? calloc(1, sizeof(*probe)) : NULL;
	if (!probe) {
		nic->verdict = rail->config->mode == MODE_PSN ? VERDICT_PSN : VERDICT_COUNT;
		return;
	}
	probe->nic = nic;
	probe->ethernet = nic->attributes.link_layer == IBV_LINK_LAYER_ETHERNET;
	probe->wiring = (struct wiring){
		.pd = nic->pd,
		.attributes = {
			.qp_access_flags = IBV_ACCESS_REMOTE_WRITE,
			.ah_attr = nic_way_to(nic, &rail->address, (struct traffic_class){ 0 }),
			.path_mtu = IBV_MTU_256,
			.sq_psn = FIRST_PSN,
			.timeout = 14,
		},
		.partition_key = nic->partition_key, .sending = true,
		.remote.first_psn = FIRST_PSN,
	};
	nic->probe = probe;
	nic->references++;
	job_submit(&rail->builder, &probe->job, run, done);
}
