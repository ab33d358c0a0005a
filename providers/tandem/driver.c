/* Loading: Tandem registers with libibverbs and claims its device. Nothing else happens yet. */
#include <stdlib.h>
#include <string.h>

#include "providers/tandem/context.h"
#include "providers/tandem/kernel.h"

static bool match(struct abi_found_device *found)
{
	return !strcmp(found->name, DEVICE_NAME) && engine_config();
}

static struct abi_device *create_device(struct abi_found_device *found)
{
	found->guid = host_guid();
	found->flags |= ABI_GUID_IS_KNOWN;
	return calloc(1, sizeof(struct abi_device));
}

static void destroy_device(struct abi_device *device)
{
	free(device);
}

static const struct abi_driver driver = {
	.name = "tandem",
	.highest_kernel_abi = UINT32_MAX,
	.match = match,
	.open = context_open,
	.create_device = create_device,
	.destroy_device = destroy_device,
};

__attribute__((constructor)) static void register_driver(void)
{
	const struct link_map *libibverbs = abi_bind();

	if (libibverbs && kernel_install(libibverbs))
		abi_register(&driver);
}
