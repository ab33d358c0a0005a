/*
 * The NICs in sysfs and /dev, as they are at launch. Two share a PCI switch, and two switches a
 * root complex.
 */
#include <err.h>
#include <inttypes.h>
#include <sys/mount.h>
#include <unistd.h>

#include "tests/connectx/launcher/launcher.h"

#define DOMAIN "00cc"
#define BUSES_PER_ROOT 16
#define BUSES_PER_SWITCH 4

static void put(const char *directory, const char *name, const char *value)
{
	put_file(text("%s/%s", directory, name), text("%s\n", value));
}

/* Returns the directory of a new PCI function below @parent, or of the one that is there. */
static const char *add_function(const char *parent, unsigned int bus, unsigned int slot, bool nic)
{
	const char *name = text(DOMAIN ":%02x:%02x.0", bus, slot);
	const char *place = text("%s/%s", parent, name);
	unsigned int processors = MIN(sysconf(_SC_NPROCESSORS_CONF), 32);

	if (!access(place, F_OK))
		return place;
	put(place, "vendor", "0x15b3");
	put(place, "device", nic ? "0x1021" : "0x1979");
	put(place, "class", nic ? "0x020000" : "0x060400");
	put(place, "numa_node", "0");
	put(place, "irq", "0");
	put_file(text("%s/resource", place), "");
	put_file(text("%s/config", place), "");
	put(place, "local_cpus", text("%" PRIx64, (UINT64_C(1) << processors) - 1));
	put(place, "local_cpulist", text("0-%u", processors - 1));
	put(place, "max_link_speed", "32.0 GT/s PCIe");
	put(place, "current_link_speed", "32.0 GT/s PCIe");
	put(place, "max_link_width", "16");
	put(place, "current_link_width", "16");
	put_link(text("%s/subsystem", place), "/sys/bus/pci");
	put_link(text("/sys/bus/pci/devices/%s", name), place);
	return place;
}

static const char *add_card(unsigned int device)
{
	unsigned int root = device / 4 * BUSES_PER_ROOT, branch = device / 2 % 2, leaf = device % 2;
	unsigned int bus = root + 1 + branch * BUSES_PER_SWITCH;
	const char *place = text("/sys/devices/pci" DOMAIN ":%02x", root);

	place = add_function(place, root, 1 + branch, false);
	place = add_function(place, bus, 0, false);
	place = add_function(place, bus + 1, leaf, false);
	place = add_function(place, bus + 2 + leaf, 0, true);
	put(place, "modalias", "pci:v000015B3d00001021sv000015B3sd00000041bc02sc00i00");
	put_link(text("%s/driver", place), "/sys/bus/pci/drivers/mlx5_core");
	return place;
}

/* Four digits at a time, as sysfs has GUIDs and GIDs. */
static const char *grouped(uint64_t value)
{
	return text("%04x:%04x:%04x:%04x", (uint16_t)(value >> 48), (uint16_t)(value >> 32),
		    (uint16_t)(value >> 16), (uint16_t)value);
}

static void add_gids(const char *place, const struct link_facts *link, const char *interface)
{
	for (unsigned int i = 0; i < GID_TABLE_SIZE; i++) {
		const struct ibv_gid_entry *entry = &link->gids[i];

		put(place, text("gids/%u", i),
		    text("%s:%s", grouped(be64toh(entry->gid.global.subnet_prefix)),
			 grouped(be64toh(entry->gid.global.interface_id))));
		if (entry->port_num)
			put(place, text("gid_attrs/types/%u", i),
			    entry->gid_type == IBV_GID_TYPE_ROCE_V2 ? "RoCE v2" : "IB/RoCE v1");
		if (entry->ndev_ifindex == link->index)
			put(place, text("gid_attrs/ndevs/%u", i), interface);
	}
}

static void add_port(const char *place, const struct nic_settings *settings, unsigned int device,
		     const struct link_facts *link)
{
	const struct link_speed *speed = link_speed(settings);

	put(place, "state", link->active ? "4: ACTIVE" : "1: DOWN");
	put(place, "phys_state", link->active ? "5: LinkUp" : "3: Disabled");
	put(place, "link_layer", settings->infiniband ? "InfiniBand" : "Ethernet");
	put(place, "rate", text("%u Gb/sec (4X %s)", speed->gigabits, speed->name));
	put(place, "lid", text("%#x", link->lid));
	for (unsigned int i = 0; i < (settings->infiniband ? PKEY_TABLE_SIZE : 1); i++)
		put(place, text("pkeys/%u", i), text("0x%04x", link_pkey(settings, device, i)));
}

/* An InfiniBand port has no GID for its interface, which is known by its PCI function alone. */
static void add_ipoib(const char *card, const char *interface, unsigned int port)
{
	const char *place = text("/sys/devices/virtual/net/%s", interface);

	make_writable(place, "dev_port");
	put(place, "dev_port", text("%u", port - 1));
	put_link(text("%s/device", place), card);
}

static void add_ports(const char *card, const char *place, const struct nic_settings *settings,
		      unsigned int device, const struct ifaddrs *addresses)
{
	for (unsigned int port = 1; port <= settings->ports; port++) {
		const char *interface = settings->interfaces[device][port - 1];
		const char *directory = text("%s/ports/%u", place, port);
		struct link_facts link = { 0 };

		link_review(&link, settings, device, port, addresses);
		if (!link.index)
			errx(1, "there is no interface %s", interface);
		add_port(directory, settings, device, &link);
		add_gids(directory, &link, interface);
		put(card, text("net/%s/dev_port", interface), text("%u", port - 1));
		if (settings->infiniband)
			add_ipoib(card, interface, port);
		/* Or what one NIC sends to another of its host would be taken for a forgery. */
		put("/proc/sys/net/ipv4/conf", text("%s/accept_local", interface), "1");
		if (port == 1) {
			put(place, "node_guid", grouped(link.guid));
			put(place, "sys_image_guid", grouped(link.guid));
		}
	}
}

static void add_device(const struct nic_settings *settings, unsigned int device,
		       const struct ifaddrs *addresses)
{
	const char *card = add_card(device), *name = text("mlx5_%u", device);
	const char *place = text("%s/infiniband/%s", card, name);
	const char *node = text("%s/infiniband_verbs/uverbs%u", card, device);

	put(place, "node_type", "1: CA");
	put(place, "node_desc", name);
	put(place, "board_id", "EMULATED");
	put(place, "hca_type", "MT4129");
	put_link(text("%s/device", place), card);
	add_ports(card, place, settings, device, addresses);
	put_link(text("/sys/class/infiniband/%s", name), place);

	put(node, "ibdev", name);
	put(node, "abi_version", "1");
	put(node, "dev", "1:5");
	put_link(text("%s/device", node), card);
	put_link(text("/sys/class/infiniband_verbs/uverbs%u", device), node);
	put_view(text("/dev/infiniband/uverbs%u", device), "/dev/zero");
}

void sysfs_furnish(const struct nic_settings *settings)
{
	struct ifaddrs *addresses;

	/* A sysfs shows the interfaces of the namespace that has mounted it. */
	if (mount("none", "/mnt", "sysfs", 0, NULL) || mount("/mnt", "/sys", NULL, MS_MOVE, NULL))
		err(1, "cannot mount /sys");
	make_writable("/sys/class", "infiniband");
	make_writable("/sys/devices", "pci" DOMAIN);
	make_writable("/sys/bus", NULL);
	make_writable("/sys/bus/pci", NULL);
	make_writable("/sys/bus/pci/devices", DOMAIN);
	make_writable("/sys/bus/pci/drivers", "mlx5_core");
	put("/sys/bus/pci/drivers/mlx5_core", "uevent", "");
	put("/sys/class/infiniband_verbs", "abi_version", "6");
	if (getifaddrs(&addresses))
		err(1, "cannot list the interfaces");
	for (unsigned int device = 0; device < settings->devices; device++)
		add_device(settings, device, addresses);
	freeifaddrs(addresses);
}
