/* The lab's faults and counters as a command, for experiments in the guest. */
#include <err.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tests/lab/network.h"

#define USAGE_ERROR 2

static const char usage[] =
	"Usage: rails FAULT END | heal [END] | mtu END BYTES | counters\n"
	"  FAULT  down, unplug, drop, drop-outgoing, drop-incoming, drop-rc or remove\n"
	"  END    a0, b0, a1, b1, a2 or b2; mtu acts on the whole of its rail\n";

static int find(const char *name, const char *const *names, int count)
{
	for (int i = 0; i < count; i++)
		if (strcmp(name, names[i]) == 0)
			return i;
	fprintf(stderr, "rails: \"%s\" is unknown\n%s", name, usage);
	exit(USAGE_ERROR);
}

static unsigned int parse_mtu(const char *text)
{
	char *rest;
	unsigned long mtu = strtoul(text, &rest, 10);

	if (*rest || !mtu || mtu > UINT16_MAX)
		errx(USAGE_ERROR, "\"%s\" is not an MTU", text);
	return mtu;
}

static bool show_counters(void)
{
	struct delivered delivered[ENDS];

	if (!network_delivered(delivered))
		return false;
	printf("to  %14s %14s %14s\n", "RC bytes", "UD bytes", "TCP bytes");
	for (enum end end = A0; end < ENDS; end++)
		printf("%s  %14" PRIu64 " %14" PRIu64 " %14" PRIu64 "\n", end_names[end],
		       delivered[end].bytes[PROTOCOL_RC], delivered[end].bytes[PROTOCOL_UD],
		       delivered[end].bytes[PROTOCOL_TCP]);
	return true;
}

static bool obey(int count, char **words)
{
	if (count == 1 && strcmp(words[0], "counters") == 0)
		return show_counters();
	if (count == 1 && strcmp(words[0], "heal") == 0)
		return network_reset();
	if (count == 2 && strcmp(words[0], "heal") == 0)
		return network_heal(find(words[1], end_names, ENDS));
	if (count == 2)
		return network_cut(find(words[1], end_names, ENDS),
				   find(words[0], fault_names, LAB_FAULTS));
	if (count == 3 && strcmp(words[0], "mtu") == 0)
		return network_set_mtu(find(words[1], end_names, ENDS) / 2, parse_mtu(words[2]));
	fputs(usage, stderr);
	exit(USAGE_ERROR);
}

int main(int argc, char **argv)
{
	return network_open() && obey(argc - 1, argv + 1) ? EXIT_SUCCESS : EXIT_FAILURE;
}
