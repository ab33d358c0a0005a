/* The rows that are counted: instructions, the NIC's completions, and copies of payload. */
#include <err.h>
#include <stdio.h>
#include <string.h>

#include "bench/figures.h"
#include "bench/nic/nic.h"
#include "bench/nic/shapes.h"
#include "tests/connectx/nics.h"
#include "tests/support/callgrind.h"

#define USUAL_SAMPLES 3
#define MOST_SHAPES 64
#define RUN_LIMIT (10 * MINUTE)

struct result {
	struct cost cost;
	double completions;
	bool copied, helped;
};

static const struct shape *chosen[MOST_SHAPES + 1];
static struct result results[MOST_SHAPES][SETUPS];

static const char *table_of(const struct shape *shape)
{
	return shape->client == CLIENT_PLAIN ? "shapes" : "clients";
}

void list_counted(void)
{
	const char *table = "";

	for (const struct shape *shape = shapes; shape->name; shape++) {
		if (strcmp(table, table_of(shape)) != 0)
			printf("%s  %s:", *table ? "\n" : "", table_of(shape));
		table = table_of(shape);
		printf(" %s", shape->name);
	}
	putchar('\n');
}

static bool has(enum setup setup)
{
	return options.setups & 1U << setup;
}

static long figure_after(const char *line, const char *label)
{
	line = strstr(line, label);
	REQUIRE(line);
	return strtol(line + strlen(label), NULL, 10);
}

static struct result result_of(const struct shape *shape, enum setup setup, const char *output,
			       const char *dumps)
{
	struct result result = { .cost = callgrind_median(dumps, shape->name) };
	const char *start = formatted("\n%s: ", shape->name);
	double completions[MOST_ROUNDS];
	size_t count = 0, helped = 0;

	for (const char *line = output; (line = strstr(line, start)); line++) {
		completions[count++] = (double)figure_after(line, "completions ");
		result.copied |= figure_after(line, "copied ");
		helped += figure_after(line, "helped ");
		if (setup != SETUP_BARE && !figure_after(line, "gated "))
			errx(EXIT_FAILURE,
			     "Tandem's thread does not sleep where gate.c expects it");
	}
	REQUIRE(count && count == result.cost.samples);
	result.completions = sort_for_median(completions, count);
	result.helped = 2 * helped >= count;
	return result;
}

static void run(enum setup setup)
{
	const char *file = scratch_path(setup_names[setup]), *names = "", *dumps;
	struct process *process;
	struct nic_side side = { .bare = setup == SETUP_BARE };

	for (const struct shape **shape = chosen; *shape; shape++)
		names = formatted("%s %s", names, (*shape)->name);
	nics_begin(TWO_RAILS, ROCE);
	scratch_run_directory();
	side.arguments =
		STRINGS("sh", "-c", formatted("exec \"$@\" %s", names), "sh", CALLGRIND_WORDS(file),
			NIC_REQUESTS, setup == SETUP_BACKUP ? "1" : "0",
			formatted("%u", options.rounds ?: USUAL_SAMPLES));
	process = process_start(scenario.testbed, HOST_A, nics_command(HOST_A, &side),
				settings_of(setup));
	REQUIRE(process);
	while (!*process_output(process) && process_wait(process, MILLISECOND) == PROCESS_RUNNING)
		continue;
	if (setup == SETUP_BACKUP)
		cut(HOST_A, 0, FAULT_CARRIER_LOSS);
	if (process_wait(process, RUN_LIMIT))
		errx(EXIT_FAILURE, "the run on %s failed:\n%s", setup_names[setup],
		     process_errors(process));
	dumps = read_text(file);
	for (size_t row = 0; chosen[row]; row++)
		results[row][setup] = result_of(chosen[row], setup, process_output(process), dumps);
	process_destroy(process);
}

static void print_added(const struct result *result, const struct result *bare, double requests)
{
	long system_calls = result->cost.system_calls - bare->cost.system_calls;
	char marks[] = "   ", *mark = marks;

	if (system_calls > 0)
		*mark++ = 's';
	if (result->cost.allocates)
		*mark++ = 'a';
	if (result->helped)
		*mark = 't';
	printf(" %+7.0f%s",
	       (double)(result->cost.instructions - bare->cost.instructions) / requests, marks);
}

static void print_row(const struct shape *shape, const struct result *row)
{
	double requests = shape_requests(shape);
	const char *copiers = "";

	printf("%-22s %5.0f", shape->name, (double)row->cost.instructions / requests);
	for (enum setup setup = SETUP_PSN; setup < SETUPS; setup++)
		if (has(setup))
			print_added(&row[setup], row, requests);
	for (enum setup setup = SETUP_BARE; setup < SETUPS; setup++) {
		if (has(setup))
			printf(" %6.3f", row[setup].completions / requests);
		if (row[setup].copied)
			copiers = formatted("%s %s", copiers, setup_names[setup]);
	}
	printf(" %s\n", *copiers ? copiers : " -");
}

static void print_table(void)
{
	puts("For each request: instructions on bare libmlx5, and those that Tandem adds; completions\n"
	     "that the NIC writes, at both ends; and where payload is copied.\n"
	     "s: with system calls; a: with allocation; t: it waits for Tandem's thread\n");
	printf("%-22s %5s", "row", "bare");
	for (enum setup setup = SETUP_PSN; setup < SETUPS; setup++)
		if (has(setup))
			printf(" %7s   ", setup_names[setup]);
	for (enum setup setup = SETUP_BARE; setup < SETUPS; setup++)
		if (has(setup))
			printf(" %6s", setup_names[setup]);
	puts("  copied");
	for (size_t row = 0; chosen[row]; row++)
		print_row(chosen[row], results[row]);
}

static void print_profiles(void)
{
	for (size_t row = 0; chosen[row]; row++)
		for (enum setup setup = SETUP_PSN; setup < SETUPS; setup++) {
			if (!has(setup))
				continue;
			printf("\n%s, %s:\n", chosen[row]->name, setup_names[setup]);
			callgrind_print_profile(&results[row][setup].cost,
						shape_requests(chosen[row]));
		}
}

void measure_counted(void)
{
	size_t count = 0;

	for (const struct shape *shape = shapes; shape->name && count < MOST_SHAPES; shape++)
		if (is_wanted(table_of(shape), shape->name))
			chosen[count++] = shape;
	if (!count)
		return;
	callgrind_require();
	for (enum setup setup = SETUP_BARE; setup < SETUPS; setup++)
		if (has(setup))
			run(setup);
	print_table();
	if (options.profile)
		print_profiles();
	putchar('\n');
}
