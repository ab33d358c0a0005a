/* That `./dev bench nic` gives figures, and that they are sane. No target is judged here. */
#include <math.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>

#include "tests/support/callgrind.h"
#include "tests/support/program.h"
#include "tests/support/runner.h"

#define USAGE_ERROR 2
#define MOST_INSTRUCTIONS 100000

static struct program bench;

#define RUN(...) run(STRINGS(NIC, "--rounds=1", __VA_ARGS__))

static void run(const char *const *arguments)
{
	program_free(&bench);
	bench = (struct program){ .arguments = arguments, .time_limit = 500 * SECOND };
	if (program_run(&bench) == TEST_SKIPPED)
		test_skip("%s%s", bench.output, bench.errors);
	printf("%s%s", bench.output, bench.errors);
	REQUIRE(bench.status == 0);
}

/* The number at @index, from 0, among those after @label. */
static double figure(const char *label, int index)
{
	char *text = strstr(bench.output, label);
	double value = NAN;

	REQUIRE(text);
	text += strlen(label);
	for (; index >= 0; index--)
		value = strtod(text + strcspn(text, "+-0123456789"), &text);
	return value;
}

static bool is_within(double value, double least, double most)
{
	return value >= least && value <= most;
}

static void instructions_and_completions_are_counted(void)
{
	callgrind_require();
	RUN("--only=psn", "--profile", "lone", "listed", "unsignaled");
	CU_ASSERT(is_within(figure("\nlone ", 0), 100, 2000));
	CU_ASSERT(is_within(figure("\nlone ", 1), 1, MOST_INSTRUCTIONS));
	CU_ASSERT(figure("\nlone ", 2) == 1);
	CU_ASSERT(figure("\nlone ", 3) == 1);
	/* A list shares one doorbell and one completion. */
	CU_ASSERT(figure("\nlisted ", 0) < figure("\nlone ", 0));
	CU_ASSERT(figure("\nlisted ", 2) == 0.125);
	CU_ASSERT(figure("\nunsignaled ", 3) <= figure("\nunsignaled ", 2) + 1.0 / 32);
	CHECK_CONTAINS(bench.output, "\nlone, psn:\n");
}

static void every_counted_row_has_figures(void)
{
	static const char *const rows[] = { "\nlarge ",	     "\nshared ", "\nrested ",
					    "\natomic ",     "\npoll ",	  "\nnccl-send-large ",
					    "\nucx-tag-lat " };

	callgrind_require();
	RUN("shapes", "clients");
	for (size_t row = 0; row < ARRAY_SIZE(rows); row++)
		for (int column = 0; column < 4; column++)
			CU_ASSERT(is_within(figure(rows[row], column), 1, MOST_INSTRUCTIONS));
	/* The NIC alone moves a payload there, so the check for copies must find none. */
	CHECK_LACKS(strstr(bench.output, "\nlone "), "bare");
}

static void the_timed_rows_have_figures(void)
{
	cpu_set_t allowed;

	RUN("pause-64", "pipeline-1k");
	/* No queue pair moves without a firmware command. */
	CU_ASSERT(
		is_within(figure("until the first runs again", 0), 0.5, figure("until all do", 0)));
	CU_ASSERT(figure("the job reports", 0) >= 0.5);
	/* Eight messages in each round trip of 0.1 ms. */
	CU_ASSERT(is_within(figure("a ms, bare", 0), 0.01, 81));
	CU_ASSERT(figure("count mode / PSN mode", 0) > 0);

	REQUIRE(!sched_getaffinity(0, sizeof(allowed), &allowed));
	if (CPU_COUNT(&allowed) < 2)
		test_skip("two threads need two processors");
	RUN("threads");
	CU_ASSERT(isfinite(figure("posts, Tandem / bare", 0)));
	CU_ASSERT(isfinite(figure("empty polls, Tandem / bare", 0)));
}

static void an_unknown_row_is_refused(void)
{
	struct program program = { .arguments = STRINGS(NIC, "lone", "lon") };

	CHECK_NUMBER(program_run(&program), USAGE_ERROR);
	CHECK_CONTAINS(program.errors, "no row named lon;");
	CHECK_TEXT(program.output, "");
	program_free(&program);
}

static const struct test_case cases[] = {
	TEST_CASE(instructions_and_completions_are_counted),
	TEST_CASE(every_counted_row_has_figures),
	TEST_CASE(the_timed_rows_have_figures),
	TEST_CASE(an_unknown_row_is_refused),
};

int main(int argc, char **argv)
{
	return test_main(argc, argv, cases, ARRAY_SIZE(cases));
}
