#include "providers/tandem/shadow.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "common/choice.h"
#include "common/say.h"
#include "providers/tandem/engine.h"
#include "providers/tandem/kernel.h"
#include "providers/tandem/unclaimed.h"
#include "providers/tandem/vendor_match.h"
#include "providers/tandem/vendor_quirks.h"

struct shadow {
	struct abi_device device;
	struct abi_device *real; /* NULL for tandem0 */
};

bool is_tandem0(const struct abi_found_device *found)
{
	return !found->driver_id && !strcmp(found->name, DEVICE_NAME);
}

static unsigned int count_ports(const struct abi_found_device *found)
{
	char path[sizeof(found->path) + sizeof("/ports/255")];
	uint8_t count = 1;

	for (; count < UINT8_MAX; count++) {
		snprintf(path, sizeof(path), "%s/ports/%hhu", found->path, (uint8_t)(count + 1));
		if (access(path, F_OK))
			break;
	}
	return count;
}

static bool is_wanted(const struct abi_found_device *found, unsigned int port)
{
	return config_port_rank(&engine_config()->rails, found->name, port) >= 0;
}

bool shadow_match(struct abi_found_device *found)
{
	bool wanted = false;

	found->match = NULL; /* Tandem's row, which the next provider might take for its own */
	if (!engine_config())
		return false;
	if (!found->port_count)
		found->port_count = count_ports(found);
	for (unsigned int port = 1; port <= found->port_count; port++)
		wanted |= is_wanted(found, port);
	if (!wanted)
		return false;

	if (found->node_type != IBV_NODE_CA) {
		unclaimed_for_its_kind(found);
		return false;
	}
	if (!vendor_match(found)) {
		unclaimed_for_now(found);
		return false;
	}
	unclaimed_no_longer(found);
	return true;
}

/* The real device is a counted object of libibverbs', and owns its own copy of @found. */
static struct abi_device *create_real(const struct abi_found_device *found)
{
	struct abi_found_device *copy = malloc(sizeof(*copy));
	const struct abi_driver *vendor =
		copy ? vendor_match(memcpy(copy, found, sizeof(*copy))) : NULL;
	struct abi_device *real = vendor ? vendor->create_device(copy) : NULL;

	if (!real) {
		free(copy);
		return NULL;
	}
	vendor_prepare(vendor);
	real->driver = vendor;
	real->references = 1;
	real->found = copy;
	return real;
}

static _Atomic bool any_nic;

struct abi_device *shadow_create(struct abi_found_device *found)
{
	struct shadow *shadow = calloc(1, sizeof(*shadow));

	if (is_tandem0(found))
		return (struct abi_device *)shadow;
	if (shadow)
		shadow->real = create_real(found);
	if (!shadow || !shadow->real) {
		unclaimed_for_failure(found);
		free(shadow);
		return NULL;
	}
	any_nic = true;
	shadow->device.core_support =
		ABI_OPTIONAL_ACCESS; /* so that relaxed ordering is passed on */
	return &shadow->device;
}

void shadow_destroy(struct abi_device *device)
{
	struct shadow *shadow = container_of(device, struct shadow, device);
	struct ibv_device **list = shadow->real ? calloc(2, sizeof(struct ibv_device *)) : NULL;

	/* Freeing a list is the one public way to give up a reference. */
	if (list) {
		list[0] = &shadow->real->device;
		ibv_free_device_list(list);
	}
	free(shadow); /* NOLINT(clang-analyzer-unix.Malloc): that has freed the list */
}

static struct shadow *shadow_of(struct ibv_device *device)
{
	struct shadow *shadow = container_of(device, struct shadow, device.device);

	return shadow->device.driver->destroy_device == shadow_destroy && shadow->real ? shadow :
											 NULL;
}

static void describe(struct rdma_port *port, const struct abi_found_device *found,
		     unsigned int number)
{
	char link[IBV_SYSFS_PATH_MAX + sizeof("/device")], place[PATH_MAX];

	*port = (struct rdma_port){ .number = number, .alone = found->port_count == 1 };
	memcpy(port->device, found->name, sizeof(port->device));
	snprintf(link, sizeof(link), "%s/device", found->path);
	if (realpath(link, place))
		memccpy(port->place, place, '\0', sizeof(port->place) - 1);
}

static int by_preference(const void *one, const void *other)
{
	const struct rdma_port *a = one, *b = other;

	return compare_ports(&engine_config()->rails, a->device, a->number, b->device, b->number);
}

static size_t most_ports(struct ibv_device *const *list)
{
	size_t count = 0;

	for (; *list; list++)
		count += shadow_of(*list) ? shadow_of(*list)->device.found->port_count : 0;
	return count;
}

static void describe_all(struct port_list *list, struct ibv_device *const *devices)
{
	for (; *devices; devices++) {
		const struct shadow *shadow = shadow_of(*devices);

		for (unsigned int port = 1; shadow && port <= shadow->device.found->port_count;
		     port++)
			if (is_wanted(shadow->device.found, port))
				describe(&list->ports[list->count++], shadow->device.found, port);
	}
	qsort(list->ports, list->count, sizeof(*list->ports), by_preference);
}

int shadow_ports(struct port_list *list)
{
	struct ibv_device **devices;

	*list = (struct port_list){ 0 };
	/* A listing that runs short of anything makes libibverbs forget devices. */
	if (!any_nic)
		return 0;
	devices = ibv_get_device_list(NULL);
	if (!devices)
		return errno;
	list->ports = calloc(most_ports(devices) + 1, sizeof(*list->ports));
	if (list->ports)
		describe_all(list, devices);
	ibv_free_device_list(devices);
	return list->ports ? 0 : ENOMEM;
}

struct ibv_context *shadow_open_vendors(struct ibv_device *device)
{
	struct abi_device *real = shadow_of(device)->real;

	real->device = *device; /* libibverbs named only the device that it was given */
	return ibv_open_device(&real->device);
}

struct ibv_context *shadow_open(const char *name)
{
	struct ibv_device **list = ibv_get_device_list(NULL);
	struct ibv_context *context = NULL;
	int error = ENODEV;

	if (!list)
		return NULL;
	for (struct ibv_device **device = list; *device; device++) {
		const struct shadow *shadow = shadow_of(*device);

		if (!shadow || strcmp((*device)->name, name) != 0)
			continue;
		context = shadow_open_vendors(*device);
		error = errno;
		if (context)
			vendor_report_losses(shadow->real->driver, context);
	}
	ibv_free_device_list(list);
	errno = error;
	return context;
}
