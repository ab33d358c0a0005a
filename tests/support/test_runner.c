/* Every other test relies on the runner to fail when it should, so that is tested too. */
#include <signal.h>
#include <string.h>

#include "tests/support/program.h"
#include "tests/support/runner.h"

static void passes(void)
{
	CHECK_NUMBER(strlen("four"), 4);
}

static void fails_in_cunit(void)
{
	CU_ASSERT_FATAL(strlen("four") == 5);
}

static void fails_a_check(void)
{
	CHECK_CONTAINS("four", "five");
}

static void fails_a_requirement(void)
{
	REQUIRE(strlen("four") == 5);
	abort();
}

static void asserts_nothing(void)
{
}

static void skips(void)
{
	test_skip("no %s here", "hardware");
}

static const struct test_case specimens[] = {
	TEST_CASE(passes),	    TEST_CASE(fails_in_cunit),
	TEST_CASE(fails_a_check),   TEST_CASE(fails_a_requirement),
	TEST_CASE(asserts_nothing), TEST_CASE(skips),
};

static void status_tells_the_worst_outcome(void)
{
	static const struct {
		const char *name, *says;
		int status;
	} rows[] = {
		{ "fails_in_cunit", "1 passed, 1 failed", 1 },
		{ "fails_a_check", "should contain \"five\"", 1 },
		{ "fails_a_requirement", "1 passed, 1 failed", 1 },
		{ "asserts_nothing", "the case asserted nothing", 1 },
		{ "misspelt", "there is no case", 1 },
		{ "skips", "skipped: no hardware here", TEST_SKIPPED },
		{ NULL, "1 passed, 0 failed, 0 skipped", 0 },
	};

	for (size_t i = 0; i < ARRAY_SIZE(rows); i++) {
		struct program self = {
			.arguments = STRINGS("/proc/self/exe", "passes", rows[i].name),
			.environment = STRINGS("RUN_SPECIMENS=1"),
		};

		/* Not by the checks under test. */
		if (program_run(&self) != rows[i].status)
			abort();
		CHECK_CONTAINS(self.output, rows[i].says);
		program_free(&self);
	}
}

static void cases_can_be_left_out(void)
{
	struct program self = {
		.arguments = STRINGS("/proc/self/exe", "--except", "fails_in_cunit",
				     "fails_a_check", "skips", "misspelt"),
		.environment = STRINGS("RUN_SPECIMENS=1"),
	};

	CHECK_NUMBER(program_run(&self), 1);
	CHECK_CONTAINS(self.output, "there is no case \"misspelt\"");
	CHECK_CONTAINS(self.output, "1 passed, 3 failed, 0 skipped");
	program_free(&self);
}

static void programs_are_captured_and_limited(void)
{
	struct program talker = {
		.arguments = STRINGS("sh", "-c", "echo $WORD; echo ready >&2; exec sleep 100"),
		.environment = STRINGS("WORD=hello"),
	};
	struct program sleeper = { .arguments = STRINGS("sleep", "100"),
				   .time_limit = 20 * MILLISECOND };

	program_start(&talker);
	REQUIRE(program_await(&talker, "ready"));
	kill(talker.pid, SIGTERM);
	CHECK_NUMBER(program_wait(&talker), 128 + SIGTERM);
	CHECK_TEXT(talker.output, "hello\n");
	CHECK_TEXT(talker.errors, "ready\n");
	CHECK_NUMBER(program_run(&sleeper), PROGRAM_TIMED_OUT);
	program_free(&talker);
	program_free(&sleeper);
}

static const struct test_case cases[] = {
	TEST_CASE(status_tells_the_worst_outcome),
	TEST_CASE(cases_can_be_left_out),
	TEST_CASE(programs_are_captured_and_limited),
};

int main(int argc, char **argv)
{
	if (getenv("RUN_SPECIMENS"))
		return test_main(argc, argv, specimens, ARRAY_SIZE(specimens));
	return test_main(argc, argv, cases, ARRAY_SIZE(cases));
}
