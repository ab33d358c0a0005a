#include "tests/lab/plain.h"

#include <string.h>

#include "tests/lab/network.h"

struct ibv_pd *plain_open(const char *name)
{
	struct ibv_device **list = ibv_get_device_list(NULL), **device = list;
	struct ibv_context *context;
	struct ibv_pd *pd;

	while (device && *device && strcmp(ibv_get_device_name(*device), name) != 0)
		device++;
	context = device && *device ? ibv_open_device(*device) : NULL;
	pd = context ? ibv_alloc_pd(context) : NULL;
	if (!pd)
		errx(EXIT_FAILURE, "cannot open %s", name);
	ibv_free_device_list(list);
	return pd;
}

struct plain_address plain_address_of(struct ibv_qp *qp)
{
	struct plain_address address = { .number = qp->qp_num };

	NEED(!ibv_query_gid(qp->context, 1, USUAL_GID_INDEX, &address.gid));
	return address;
}

void plain_prepare(struct ibv_qp *qp)
{
	struct ibv_qp_attr attributes = { .qp_state = IBV_QPS_INIT,
					  .port_num = 1,
					  .qp_access_flags = IBV_ACCESS_REMOTE_WRITE };

	NEED(!ibv_modify_qp(qp, &attributes,
			    IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS));
}

void plain_enable(struct ibv_qp *qp, struct ibv_qp_attr attributes)
{
	attributes.qp_state = IBV_QPS_RTR;
	NEED(!ibv_modify_qp(qp, &attributes,
			    IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
				    IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC |
				    IBV_QP_MIN_RNR_TIMER));
	attributes.qp_state = IBV_QPS_RTS;
	NEED(!ibv_modify_qp(qp, &attributes,
			    IBV_QP_STATE | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
				    IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC));
}

void plain_connect(struct ibv_qp *qp, struct plain_address to)
{
	struct ibv_qp_attr attributes = {
		.path_mtu = IBV_MTU_1024,
		.dest_qp_num = to.number,
		.timeout = 22,
		.ah_attr = { .is_global = 1,
			     .port_num = 1,
			     .grh = { to.gid, .sgid_index = USUAL_GID_INDEX, .hop_limit = 1 } },
	};

	plain_enable(qp, attributes);
}
