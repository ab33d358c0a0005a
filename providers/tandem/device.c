/* What the device and its port say of themselves. None of it changes with a fault. */
#include <endian.h>
#include <limits.h>
#include <string.h>

#include "providers/tandem/context.h"

/* Clients work out a bandwidth from these: four lanes of 25 Gb/s. */
#define WIDTH_4X 2
#define SPEED_EDR 32
#define PHYSICAL_LINK_UP 5

int query_device(struct ibv_context *context, const struct ibv_query_device_ex_input *input,
		 struct ibv_device_attr_ex *attributes, size_t size)
{
	__be64 guid = htobe64(engine_of(context)->host.card.host);
	/* The vendor stays 0: clients take a known one as a licence to use its extensions. */
	const struct ibv_device_attr_ex all = {
		.orig_attr = {
			.fw_ver = TANDEM_VERSION,
			.node_guid = guid,
			.sys_image_guid = guid,
			.max_mr_size = UINT64_MAX,
			.page_size_cap = ~(uint64_t)(4 * KIB - 1),
			.max_qp = MAX_QPS,
			.max_qp_wr = MAX_QUEUE_DEPTH,
			.device_cap_flags = IBV_DEVICE_SYS_IMAGE_GUID | IBV_DEVICE_RC_RNR_NAK_GEN |
					    IBV_DEVICE_CURR_QP_STATE_MOD,
			.max_sge = MAX_SEGMENTS,
			.max_sge_rd = MAX_SEGMENTS,
			.max_cq = INT_MAX,
			.max_cqe = MAX_COMPLETIONS,
			.max_mr = INT_MAX,
			.max_pd = INT_MAX,
			.max_qp_rd_atom = MAX_ANSWERS_DUE,
			.max_qp_init_rd_atom = MAX_ANSWERS_DUE,
			.max_res_rd_atom = MAX_ANSWERS_DUE * MAX_QPS,
			.atomic_cap = IBV_ATOMIC_HCA,
			.max_pkeys = 1,
			.local_ca_ack_delay = 15,
			.phys_port_cnt = 1,
		},
		.phys_port_cnt_ex = 1,
	};

	if ((input && input->comp_mask) || size < sizeof(all.orig_attr))
		return EINVAL;
	memset(attributes, 0, size);
	memcpy(attributes, &all, MIN(size, sizeof(all)));
	return 0;
}

int query_port(struct ibv_context *context, uint8_t port, struct ibv_port_attr *attributes)
{
	const struct ibv_port_attr all = {
		.state = IBV_PORT_ACTIVE,
		.max_mtu = IBV_MTU_4096,
		.active_mtu = IBV_MTU_4096,
		.gid_tbl_len = 1,
		.max_msg_sz = MAX_MESSAGE_SIZE,
		.pkey_tbl_len = 1,
		.lid = engine_of(context)->host.card.address.lid,
		.max_vl_num = 1,
		.active_width = WIDTH_4X,
		.active_speed = SPEED_EDR,
		.phys_state = PHYSICAL_LINK_UP,
		.link_layer = IBV_LINK_LAYER_ETHERNET,
	};

	if (port != PORT_NUMBER)
		return EINVAL;
	/* libibverbs has zeroed the rest, whose size depends on its release. */
	memcpy(attributes, &all, offsetof(struct ibv_port_attr, flags));
	return 0;
}
