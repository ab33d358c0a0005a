/*
 * `tandem topo`: foretells the routes from sysfs alone. It opens no device and loads no vendor's
 * library, so its table of sorts must be kept in step with the kinds in providers/memory.
 */
#include <stdio.h>
#include <string.h>

#include "common/config.h"
#include "common/say.h"
#include "tools/command.h"
#include "tools/topo/pci.h"

#define CLASS_DISPLAY 0x03
#define CLASS_MEMORY 0x05
#define CLASS_BRIDGE 0x06
#define CLASS_ACCELERATOR 0x12
#define VENDOR_AMD 0x1002
#define VENDOR_NVIDIA 0x10de
#define VENDOR_XILINX 0x10ee
#define VENDOR_ALTERA 0x1172
/* Chipsets have "memory controllers" that are only registers. */
#define SMALLEST_MEMORY MIB

/* The ways in which a sort's memory can be reached. */
enum {
	AS_DMABUF = 1 << 0,
	AS_MAPPING = 1 << 1,
	AS_CUDA = 1 << 2,
	AS_ROCM = 1 << 3,
};

struct sort {
	const char *driver;
	const char *role, *kind;
	unsigned int offers; /* none, if it works only on the memory of others */
	unsigned int engine_takes;
};

static const struct sort by_driver[] = {
	{ "nvidia", "GPU", "cuda", AS_CUDA | AS_DMABUF, AS_CUDA | AS_MAPPING },
	{ "amdgpu", "GPU", "rocm", AS_ROCM | AS_DMABUF, AS_ROCM },
	{ "i915", "GPU", "dmabuf", AS_DMABUF | AS_MAPPING, 0 },
	{ "xe", "GPU", "dmabuf", AS_DMABUF | AS_MAPPING, 0 },
	{ "xocl", "FPGA", "xrt", AS_DMABUF | AS_MAPPING, AS_DMABUF },
	{ "coyote_driver", "FPGA", "coyote", 0, AS_DMABUF },
};
static const struct sort other_fpga = { NULL, "FPGA", "bar", AS_MAPPING, 0 };
static const struct sort other_card = { NULL, "card", "bar", AS_MAPPING, 0 };
static const struct sort idle_gpu = { NULL, "GPU", NULL, 0, 0 };
static const struct sort nic = { NULL, "NIC", NULL, 0, 0 };

/* The PCI drivers of mlx5, bnxt_re and irdma. */
static const char *const takes_dmabufs[] = { "mlx5_core", "bnxt_en", "ice", "i40e" };

struct host {
	bool p2p, peer_memory;
};

struct forecast {
	const char *route;
	bool direct; /* from device to device, so the way between them matters */
	char reason[128];
};

#define FORECAST(name, is_direct, ...)                                             \
	({                                                                         \
		struct forecast made = { .route = (name), .direct = (is_direct) }; \
		snprintf(made.reason, sizeof(made.reason), __VA_ARGS__);           \
		made;                                                              \
	})

/* NULL for a device that is of no interest. */
static const struct sort *sort_of(const struct pci_device *device)
{
	if (*device->rdma_name || *device->interface)
		return &nic;
	for (size_t i = 0; i < ARRAY_SIZE(by_driver); i++)
		if (strcmp(device->driver, by_driver[i].driver) == 0)
			return &by_driver[i];
	/* The second function of an Alveo card only manages it. */
	if (device->class == CLASS_BRIDGE || strcmp(device->driver, "xclmgmt") == 0)
		return NULL;
	if (device->vendor == VENDOR_XILINX || device->vendor == VENDOR_ALTERA)
		return &other_fpga;
	if (device->class == CLASS_DISPLAY &&
	    (device->vendor == VENDOR_NVIDIA || device->vendor == VENDOR_AMD))
		return &idle_gpu;
	return (device->class == CLASS_ACCELERATOR || device->class == CLASS_MEMORY) &&
			       device->largest_bar >= SMALLEST_MEMORY ?
		       &other_card :
		       NULL;
}

static struct forecast from_nic(const struct host *host, const struct pci_device *device,
				const struct sort *memory)
{
	if (!*device->rdma_name)
		return FORECAST("staged", false, "it has no RDMA, and TCP goes through the host");
	if (!(memory->offers & AS_DMABUF))
		return FORECAST("staged", false, "%s memory has no dma-buf to give to a NIC",
				memory->kind);
	for (size_t i = 0; i < ARRAY_SIZE(takes_dmabufs); i++)
		if (strcmp(device->driver, takes_dmabufs[i]) == 0)
			return FORECAST("nic", true, "%s takes a dma-buf", device->rdma_name);
	if (memory->offers & AS_CUDA && host->peer_memory)
		return FORECAST("nic", true, "nvidia_peermem is loaded");
	return FORECAST("staged", false, "%s is not known to take a dma-buf", device->rdma_name);
}

static struct forecast between_memories(const struct sort *one, const struct sort *other)
{
	bool first = one->engine_takes & other->offers, second = other->engine_takes & one->offers;

	if (first && second)
		return FORECAST("dma", true, "the source's engine");
	if (first || second)
		return FORECAST("dma", true, "the %s engine", first ? one->kind : other->kind);
	if (one->offers & other->offers & AS_MAPPING)
		return FORECAST("mapped", false, "no engine reaches the other; the CPU maps both");
	return FORECAST("staged", false, "no engine reaches the other; the CPU cannot map both");
}

static struct forecast for_importer(const struct sort *importer, const struct sort *other)
{
	if (importer->engine_takes & other->offers)
		return FORECAST("logic", true,
				"the FPGA's own design works on an imported dma-buf");
	return FORECAST("-", false, "%s works only on the dma-bufs of others", importer->kind);
}

static void print_hazards(const struct pci_device *one, const struct pci_device *other,
			  const struct pci_way *way)
{
	if (*way->redirector)
		printf("; ACS at %s redirects through the host bridge", way->redirector);
	else if (way->acs_unknown)
		printf("; only root can see whether ACS redirects");
	if (way->distance >= HOST_BRIDGE)
		printf("; the CPU may refuse it or slow it down");
	if (one->iommu == IOMMU_TRANSLATES || other->iommu == IOMMU_TRANSLATES)
		printf("; the IOMMU translates, which drivers may refuse");
}

/* @other has memory. */
static void print_pair(const struct host *host, const struct pci_device *one,
		       const struct pci_device *other)
{
	static const char *const distances[] = {
		[SAME_CARD] = "same card",	     [SAME_SWITCH] = "same switch",
		[HOST_BRIDGE] = "host bridge",	     [TWO_HOST_BRIDGES] = "two host bridges",
		[ACROSS_SOCKETS] = "across sockets",
	};
	struct pci_way way = pci_way_between(one, other);
	struct forecast forecast;

	if (!sort_of(other)->offers)
		forecast = for_importer(sort_of(other), sort_of(one));
	else if (sort_of(one)->kind && !sort_of(one)->offers)
		forecast = for_importer(sort_of(one), sort_of(other));
	else if (!host->p2p)
		forecast = FORECAST("staged", false, "`p2p` is off");
	else if (sort_of(one) == &nic)
		forecast = from_nic(host, one, sort_of(other));
	else
		forecast = between_memories(sort_of(one), sort_of(other));
	printf("%-12s  %-12s  %-6s  %-16s  %s", one->place, other->place, forecast.route,
	       distances[way.distance], forecast.reason);
	if (forecast.direct)
		print_hazards(one, other, &way);
	putchar('\n');
}

static const char *or_dash(const char *text)
{
	return text && *text ? text : "-";
}

static void print_device(const struct pci_device *device)
{
	static const char *const iommus[] = { [IOMMU_NONE] = "none",
					      [IOMMU_PASSES] = "passes",
					      [IOMMU_TRANSLATES] = "translates",
					      [IOMMU_UNKNOWN] = "unknown" };
	const struct sort *sort = sort_of(device);
	char socket[16] = "";

	if (device->socket >= 0)
		snprintf(socket, sizeof(socket), "%d", device->socket);
	printf("%-12s  %-4s  %-6s  %-13s  %-6s  %-10s  %s\n", device->place, sort->role,
	       or_dash(sort->kind), or_dash(device->driver), or_dash(socket), iommus[device->iommu],
	       or_dash(*device->rdma_name ? device->rdma_name : device->interface));
}

static void print_routes(const struct host *host, const struct pci_device *devices, int count)
{
	bool any = false;

	for (int i = 0; i < count; i++) {
		for (int j = 0; j < count; j++) {
			const struct sort *sort = sort_of(&devices[i]);

			if (!sort_of(&devices[j])->kind ||
			    (sort != &nic && (!sort->kind || j <= i)))
				continue;
			if (!any)
				printf("\n%-12s  %-12s  %-6s  %-16s  %s\n", "between", "and",
				       "route", "way", "reason");
			any = true;
			print_pair(host, &devices[i], &devices[j]);
		}
	}
	puts(any ? "\nThese routes are predictions from sysfs: nothing was tried. A job whose route is\n"
		   "refused says so, and takes the next." :
		   "\nThere is no route to predict: that takes a device with memory, and one more.");
}

int command_topo(int argc, char **argv)
{
	bool elsewhere = argc > 1 && strcmp(argv[1], "--sysfs") == 0;
	const char *sysfs = elsewhere ? argv[2] : "/sys";
	struct pci_device *devices;
	struct config config;
	int count, kept = 0;

	if (!sysfs) {
		say("--sysfs needs a directory");
		return EXIT_USAGE;
	}
	if (argc > (elsewhere ? 3 : 1))
		return refuse_argument(argv[0], argv[elsewhere ? 3 : 1]);
	count = config_load(&config) ? pci_list(sysfs, &devices) : -1;
	if (count < 0)
		return EXIT_FAILURE;
	for (int i = 0; i < count; i++)
		if (sort_of(&devices[i]))
			devices[kept++] = devices[i];

	printf("%-12s  %-4s  %-6s  %-13s  %-6s  %-10s  %s\n", "place", "is", "memory", "driver",
	       "socket", "IOMMU", "name");
	for (int i = 0; i < kept; i++)
		print_device(&devices[i]);
	print_routes(&(struct host){ config.p2p, pci_module_is_loaded(sysfs, "nvidia_peermem") },
		     devices, kept);
	free(devices);
	return EXIT_SUCCESS;
}
