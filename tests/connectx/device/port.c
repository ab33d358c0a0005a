/* Ports: following their interfaces, and what a device and its ports say of themselves. */
#include <string.h>

#include "tests/connectx/device/nic.h"

#define MELLANOX 0x02c9
#define CONNECTX_7 0x1021
#define FIRMWARE (UINT64_C(28) << 32 | 43 << 16 | 1014)
#define WIDTH_4X 2
#define PHYSICAL_DISABLED 3
#define PHYSICAL_UP 5

static void review(struct port *port, const struct ifaddrs *addresses)
{
	const struct link_facts before = port->link;
	struct device *device = port->device;

	link_review(&port->link, nic.settings, device->number, port->number, addresses);
	port->link.active &= !device->declared_dead;
	if (device->opened)
		wire_plug(port);
	if (port->link.active != before.active)
		device_raise(device, port->number,
			     before.active ? IBV_EVENT_PORT_ERR : IBV_EVENT_PORT_ACTIVE);
	if (memcmp(port->link.gids, before.gids, sizeof(before.gids)) != 0)
		device_raise(device, port->number, IBV_EVENT_GID_CHANGE);
	if (port->link.lid != before.lid)
		device_raise(device, port->number, IBV_EVENT_LID_CHANGE);
}

void ports_review(bool anyway)
{
	static uint32_t infiniband, quirks; /* as of the last review */
	struct ifaddrs *addresses;
	char news;

	anyway |= infiniband != nic.settings->infiniband || quirks != nic.settings->quirks;
	infiniband = nic.settings->infiniband;
	quirks = nic.settings->quirks;
	while (nic.running &&
	       (recv(nic.link_watch, &news, 1, MSG_DONTWAIT) >= 0 || errno == ENOBUFS))
		anyway = true;
	if (!anyway || getifaddrs(&addresses))
		return;
	for (unsigned int device = 0; device < nic.settings->devices; device++)
		for (unsigned int port = 0; port < nic.settings->ports; port++)
			review(&nic.devices[device].ports[port], addresses);
	freeifaddrs(addresses);
}

struct port *port_find(struct device *device, uint64_t number)
{
	return number >= 1 && number <= nic.settings->ports ? &device->ports[number - 1] : NULL;
}

int port_check_way(const struct port *port, bool global, unsigned int gid_index)
{
	if (!port || (!global && !nic.settings->infiniband) ||
	    (global && gid_index >= GID_TABLE_SIZE))
		return EINVAL;
	return !global || port->link.gids[gid_index].port_num ? 0 : ENODATA;
}

/* Another namespace's address is in the table, but its packets would go to that namespace. */
bool port_has_address(const struct port *port, const struct packet *packet)
{
	const struct ibv_gid_entry *gids = port->link.gids;

	if (packet->lid != port->link.lid)
		return false;
	if (!(packet->flags & PACKET_GLOBAL))
		return true;
	for (const struct ibv_gid_entry *entry = gids; entry < gids + GID_TABLE_SIZE; entry++)
		if (entry->port_num && entry->ndev_ifindex == gids->ndev_ifindex &&
		    !memcmp(entry->gid.raw, packet->gid, sizeof(packet->gid)))
			return true;
	return false;
}

struct ib_uverbs_query_port_resp port_describe(const struct port *port)
{
	bool infiniband = nic.settings->infiniband;

	return (struct ib_uverbs_query_port_resp){
		.port_cap_flags = infiniband ? 0 : IBV_PORT_IP_BASED_GIDS,
		.max_msg_sz = MAX_MESSAGE,
		.gid_tbl_len = GID_TABLE_SIZE,
		.pkey_tbl_len = infiniband ? PKEY_TABLE_SIZE : 1,
		.lid = port->link.lid,
		.sm_lid = infiniband,
		.state = port->link.active ? IBV_PORT_ACTIVE : IBV_PORT_DOWN,
		.max_mtu = IBV_MTU_4096,
		.active_mtu = port->link.mtu,
		.max_vl_num = infiniband ? 3 : 0,
		.active_width = WIDTH_4X,
		.phys_state = port->link.active ? PHYSICAL_UP : PHYSICAL_DISABLED,
		.link_layer = infiniband ? IBV_LINK_LAYER_INFINIBAND : IBV_LINK_LAYER_ETHERNET,
		.flags = infiniband ? 0 : IBV_QPF_GRH_REQUIRED,
	};
}

/* The extended answer starts with the plain one. */
int query_device(struct command *command)
{
	struct ib_uverbs_ex_query_device_resp *result = command->out;
	uint64_t guid = htobe64(command->device->ports[0].link.guid);

	result->base = (struct ib_uverbs_query_device_resp){
		.fw_ver = FIRMWARE,
		.node_guid = guid,
		.sys_image_guid = guid,
		.max_mr_size = UINT64_MAX,
		.page_size_cap = ~(uint64_t)(4 * KIB - 1),
		.vendor_id = MELLANOX,
		.vendor_part_id = CONNECTX_7,
		.max_qp = UINT16_MAX - UINT8_MAX,
		.max_qp_wr = 32768,
		.device_cap_flags = IBV_DEVICE_PORT_ACTIVE_EVENT | IBV_DEVICE_SYS_IMAGE_GUID |
				    IBV_DEVICE_RC_RNR_NAK_GEN,
		.max_sge = MAX_SEGMENTS,
		.max_sge_rd = MAX_SEGMENTS,
		.max_cq = 1 << 20,
		.max_cqe = (1 << 22) - 1,
		.max_mr = MAX_REGIONS - 1,
		.max_pd = 1 << 20,
		.max_qp_rd_atom = MAX_ANSWERS,
		.max_res_rd_atom = MAX_ANSWERS << 16,
		.max_qp_init_rd_atom = MAX_ANSWERS,
		.atomic_cap = IBV_ATOMIC_HCA,
		.max_ah = 1 << 20,
		.max_srq = 1 << 20,
		.max_srq_wr = 32767,
		.max_srq_sge = MAX_SEGMENTS + 1,
		.max_pkeys = PKEY_TABLE_SIZE,
		.local_ca_ack_delay = 16,
		.phys_port_cnt = nic.settings->ports,
	};
	result->response_length = sizeof(*result);
	result->device_cap_flags_ex = result->base.device_cap_flags;
	return 0;
}
