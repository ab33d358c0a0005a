#include "tests/connectx/inside.h"

#include <stdlib.h>

#include "tests/support/program.h"
#include "tests/support/scratch.h"

void inside_plug(unsigned int device, bool plugged)
{
	struct program ip = { .arguments = STRINGS("ip", "link", "set", formatted("port%u", device),
						   plugged ? "up" : "down") };

	REQUIRE_OK(program_run(&ip));
	program_free(&ip);
}

struct ibv_context *inside_open(unsigned int device)
{
	setenv("TEST_NIC", formatted("mlx5_%u", device), true);
	return device_open();
}

struct nic_host *inside_begin(uint32_t quirks)
{
	static struct nic_settings launched;
	static struct nic_host *host;

	if (!host) {
		host = nic_host_map(NIC_HOST_FILE);
		REQUIRE(host);
		launched = host->settings;
	}
	host->settings = launched;
	host->settings.quirks = quirks;
	for (unsigned int device = 0; device < launched.devices; device++)
		inside_plug(device, true);
	return host;
}
