/* The checker as a program. Start a server, then the same command with the server's address. */
#include <ctype.h>
#include <err.h>
#include <getopt.h>
#include <netinet/in.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/clock.h"
#include "tests/checker/meet.h"
#include "tests/checker/progress.h"
#include "tests/memory/specimen.h"
#include "tools/checker/endpoint.h"

#define USAGE_ERROR 2
#define MAX_TIMEOUT 31

static const char usage[] =
	"Usage: checker [OPTION]... [SERVER]\n"
	"Checks that RC operations take effect once and in order, until SIGINT or SIGTERM.\n"
	"  --device NAME      --gid-index N      --queue-pairs N    --depth N\n"
	"  --seed N           --min-size BYTES   --max-size BYTES\n"
	"  --mix LIST         of send, send-immediate, write, write-immediate, read,\n"
	"                     fetch-add and compare-swap\n"
	"  --operations N     end after so many on each queue pair\n"
	"  --starve N         post one receive in so many late; 0 for none\n"
	"  --timeout N        the queue pairs' wait for an acknowledgement: 4.096 us << N\n"
	"  --one-way          only the client sends\n"
	"  --lenient          for a device that stores bytes twice by itself, such as rxe\n"
	"  --shared           post receives to shared receive queues\n"
	"  --unreliable       use UC; give a mix of SENDs and WRITEs, and --starve 0\n"
	"  --memory SORT      work in device memory: see tests/memory/specimen.h\n"
	"  --server-memory SORT   the same, for the server alone\n"
	"  --interval MS      between lines of progress\n";

static const struct option known[] = {
	{ "device", required_argument, NULL, 'd' },
	{ "gid-index", required_argument, NULL, 'g' },
	{ "queue-pairs", required_argument, NULL, 'q' },
	{ "depth", required_argument, NULL, 'D' },
	{ "seed", required_argument, NULL, 's' },
	{ "min-size", required_argument, NULL, 'm' },
	{ "max-size", required_argument, NULL, 'M' },
	{ "mix", required_argument, NULL, 'x' },
	{ "operations", required_argument, NULL, 'n' },
	{ "starve", required_argument, NULL, 'r' },
	{ "timeout", required_argument, NULL, 't' },
	{ "one-way", no_argument, NULL, 'o' },
	{ "lenient", no_argument, NULL, 'l' },
	{ "shared", no_argument, NULL, 'S' },
	{ "unreliable", no_argument, NULL, 'u' },
	{ "memory", required_argument, NULL, 'k' },
	{ "server-memory", required_argument, NULL, 'K' },
	{ "interval", required_argument, NULL, 'i' },
	{ 0 },
};

struct command {
	struct checker_options options;
	const char *server;
	uint64_t interval;
};

static const char *sort;
static struct specimen specimen = { .fd = -1 };

static struct ibv_mr *obtain_specimen(UNUSED struct memory_supply *supply, struct ibv_pd *pd,
				      size_t size, int access, uint8_t **view, uint64_t *address,
				      struct failure *failure)
{
	struct ibv_mr *mr;

	if (!specimen_open(&specimen, sort, size, failure))
		return NULL;
	mr = specimen_register(&specimen, pd, access);
	*view = specimen.view;
	*address = specimen.address;
	return mr;
}

static struct memory_supply specimens = { obtain_specimen };

static volatile sig_atomic_t told_to_stop;

static void on_signal(int number UNUSED)
{
	told_to_stop = true;
}

static uint32_t parse_number(const char *text)
{
	char *end;
	unsigned long long number = strtoull(text, &end, 10);

	if (!isdigit((unsigned char)*text) || *end || number > UINT32_MAX)
		errx(USAGE_ERROR, "'%s' is not a number from 0 to %u", text, UINT32_MAX);
	return number;
}

static uint64_t parse_mix(char *list)
{
	uint64_t mix = 0;

	for (const char *name; (name = strsep(&list, ","));) {
		int kind = 0;

		while (strcmp(name, operation_names[kind]) != 0)
			if (++kind == OPERATION_KINDS)
				errx(USAGE_ERROR, "'%s' is not an operation", name);
		mix |= 1U << kind;
	}
	return mix;
}

static struct command parse(int argc, char **argv)
{
	struct command command = { .options = checker_defaults, .interval = SECOND };
	struct workload *workload = &command.options.workload;
	const char *server_sort = NULL;
	bool one_way = false;

	for (int option; (option = getopt_long(argc, argv, "", known, NULL)) != -1;) {
		switch (option) {
		case 'd':
			command.options.device = optarg;
			break;
		case 'g':
			command.options.gid_index = parse_number(optarg);
			break;
		case 'q':
			command.options.queue_pairs = parse_number(optarg);
			break;
		case 'D':
			workload->depth = parse_number(optarg);
			break;
		case 's':
			workload->seed = parse_number(optarg);
			break;
		case 'm':
			workload->min_size = parse_number(optarg);
			break;
		case 'M':
			workload->max_size = parse_number(optarg);
			break;
		case 'x':
			workload->mix = parse_mix(optarg);
			break;
		case 'n':
			workload->operations = parse_number(optarg);
			break;
		case 'r':
			workload->starve = parse_number(optarg);
			break;
		case 't':
			command.options.timeout = parse_number(optarg);
			if (!command.options.timeout || command.options.timeout > MAX_TIMEOUT)
				errx(USAGE_ERROR, "the timeout must be from 1 to %d", MAX_TIMEOUT);
			break;
		case 'o':
			one_way = true;
			break;
		case 'S':
			command.options.shared = true;
			break;
		case 'u':
			command.options.unreliable = true;
			break;
		case 'l':
			command.options.lenient = true;
			break;
		case 'k':
			sort = optarg;
			break;
		case 'K':
			server_sort = optarg;
			break;
		case 'i':
			command.interval = parse_number(optarg) * MILLISECOND;
			break;
		default:
			fputs(usage, stderr);
			exit(USAGE_ERROR);
		}
	}
	if (argc - optind > 1)
		errx(USAGE_ERROR, "there can be only one server");
	command.server = argv[optind];
	if (!command.server) {
		workload->seed = ~workload->seed; /* so that the two directions differ */
		if (one_way)
			workload->operations = 0;
		sort = server_sort ?: sort;
	}
	if (sort && strcmp(sort, "host") != 0)
		command.options.supply = &specimens;
	return command;
}

int main(int argc, char **argv)
{
	struct command command = parse(argc, argv);
	struct checker *checker = checker_open(&command.options, meet(command.server, IPPROTO_TCP));
	enum checker_state state;
	uint64_t shown = 0;

	if (!checker)
		errx(EXIT_FAILURE, "out of memory");
	signal(SIGINT, on_signal);
	signal(SIGTERM, on_signal);
	do {
		uint64_t now;

		if (told_to_stop)
			checker_stop(checker);
		state = checker_step(checker);
		now = clock_now();
		if (now - shown >= command.interval || state != CHECKER_RUNNING) {
			progress_print(&(struct progress_line){ now, checker_progress(checker) });
			shown = now;
		}
	} while (state == CHECKER_RUNNING);

	/* Standard error is left to the device. */
	if (state == CHECKER_PASSED)
		printf("passed\n");
	else
		printf("failed: %s\n", checker_failure(checker));
	fflush(stdout);
	checker_close(checker);
	specimen_close(&specimen);
	return state == CHECKER_PASSED ? EXIT_SUCCESS : EXIT_FAILURE;
}
