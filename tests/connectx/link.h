/*
 * What a port makes of the network interface that is its cable: a state, an MTU, and addresses.
 * The LID and the GUID contain the interface's first IPv4 address, so that the wire needs no subnet
 * manager and no neighbour discovery of its own.
 */
#pragma once

#include <ifaddrs.h>
#include <infiniband/verbs.h>
#include <netinet/in.h>

#include "tests/connectx/host.h"

#define GID_TABLE_SIZE 16
#define PKEY_TABLE_SIZE 4
#define FULL_MEMBER 0x8000

struct link_facts {
	unsigned int index; /* of the interface; 0 if there is none */
	bool active;
	enum ibv_mtu mtu;
	uint32_t ipv4; /* in host order */
	uint64_t guid;
	uint16_t lid;
	/* An entry whose port is 0 is empty. Entries keep their places. */
	struct ibv_gid_entry gids[GID_TABLE_SIZE];
};

/* Brings @facts, which start zeroed, up to date. Devices count from 0, and ports from 1. */
void link_review(struct link_facts *facts, const struct nic_settings *settings, unsigned int device,
		 unsigned int port, const struct ifaddrs *addresses);

/* The IP address at which the port with that LID, or else that GID, has its end of the wire. */
struct in6_addr link_locate(const struct link_facts *from, uint16_t lid, const uint8_t gid[16]);

uint16_t link_pkey(const struct nic_settings *settings, unsigned int device, unsigned int index);

/* The slowest standard speed that carries the port's rate, on four lanes. */
const struct link_speed {
	unsigned int gigabits, code;
	const char *name;
} * link_speed(const struct nic_settings *settings);
