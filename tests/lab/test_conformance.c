/* The suite in tests/verbs, on a NIC that Tandem stands in for. */
#include <glob.h>
#include <stdio.h>
#include <string.h>

#include "tests/lab/lab.h"
#include "tests/support/scratch.h"

#define TIME_LIMIT (300 * SECOND)

static void show_skips(const char *output)
{
	CHECK_CONTAINS(output, " 0 failed");
	for (const char *line = output; (line = strstr(line, "  skipped: ")); line++)
		printf("%.*s\n", (int)strcspn(line, "\n"), line);
}

static void conform(const char *setting, const char *path)
{
	struct program test = {
		.arguments = STRINGS(TANDEM_COMMAND, "run", "--", path),
		.environment = STRINGS("TEST_NIC=rxe_a0", "TANDEM_CONFIG=/dev/null",
				       "TANDEM_RAILS=rxe_a0,rxe_a1", "TANDEM_CONTACT=a2", setting),
		.time_limit = TIME_LIMIT,
	};

	printf("  %s\n", strrchr(path, '/') + 1);
	/* A case that cannot hold on rxe skips itself, and says why. */
	if (program_run(&test) == TEST_SKIPPED)
		show_skips(test.output);
	else if (!CHECK_NUMBER(test.status, 0))
		fprintf(stderr, "%s%s", test.output, test.errors);
	program_free(&test);
}

/* @topics is a pattern for the names of the programs. */
static void run_suite(const char *setting, const char *topics)
{
	const char *pattern = formatted(BUILD_DIRECTORY "/tests/verbs/test_verbs_%s", topics);
	glob_t programs;

	lab_begin();
	REQUIRE(!glob(pattern, GLOB_BRACE, NULL, &programs));
	for (size_t i = 0; i < programs.gl_pathc; i++)
		conform(setting, programs.gl_pathv[i]);
	globfree(&programs);
}

static void verbs_conform_in_psn_mode(void)
{
	run_suite(lab_modes[LAB_PSN].setting,
		  lab_is_long() ? "*" : "{device,ordering,shared,datagrams,unreliable}");
}

static void verbs_conform_in_count_mode(void)
{
	run_suite(lab_modes[LAB_COUNT].setting, lab_is_long() ? "*" : "{ordering,shared}");
}

static void verbs_conform_when_staged(void)
{
	run_suite("TEST_STAGED=1", lab_is_long() ? "{protection,ordering,teardown}" : "protection");
}

static const struct test_case cases[] = {
	TEST_CASE(verbs_conform_in_psn_mode),
	TEST_CASE(verbs_conform_in_count_mode),
	TEST_CASE(verbs_conform_when_staged),
};

int main(int argc, char **argv)
{
	return lab_main(argc, argv, cases, ARRAY_SIZE(cases));
}
