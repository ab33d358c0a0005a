#include "tests/cm/pair.h"

#include <stdio.h>

#include "common/clock.h"

/* Connecting would tell too, but the server would take us for its client. */
static bool listens_in(const char *table, uint16_t port)
{
	char path[64], pattern[64], line[256];
	int matched = 0;
	FILE *file;

	snprintf(path, sizeof(path), "/proc/%d/net/%s", process_id(scenario.job.server), table);
	snprintf(pattern, sizeof(pattern), "%%*s %%*[0-9A-F]:%04X %%*[0]:0000 0A%%n", port);
	file = fopen(path, "re");
	if (!file)
		return false;
	while (!matched && fgets(line, sizeof(line), file))
		sscanf(line, pattern, &matched);
	fclose(file);
	return matched;
}

void pair_start_server(const char *const *arguments, const char *const *settings, uint16_t port)
{
	uint64_t deadline = clock_now() + 3 * LIMIT;

	job_destroy(&scenario.job);
	scenario.job.server = process_start(scenario.testbed, HOST_B, arguments, settings);
	REQUIRE(scenario.job.server);
	do
		EXPECT(process_wait(scenario.job.server, 5 * MILLISECOND) == PROCESS_RUNNING &&
		       clock_now() < deadline);
	while (!listens_in("tcp", port) && !listens_in("tcp6", port));
}

void pair_start_client(const char *const *arguments, const char *const *settings)
{
	scenario.job.client = process_start(scenario.testbed, HOST_A, arguments, settings);
	EXPECT(scenario.job.client);
}
