/* The suite in tests/verbs, on a NIC that Tandem stands in for. */
#include <glob.h>
#include <stdio.h>
#include <string.h>

#include "tests/lab/lab.h"

#define TIME_LIMIT (300 * SECOND)

static void show_skips(const char *output)
{
	CHECK_CONTAINS(output, " 0 failed");
	for (const char *line = output; (line = strstr(line, "  skipped: ")); line++)
		printf("%.*s\n", (int)strcspn(line, "\n"), line);
}

static void conform(const struct lab_mode *mode, const char *path)
{
	struct program test = {
		.arguments = STRINGS(TANDEM_COMMAND, "run", "--", path),
		.environment =
			STRINGS("TEST_NIC=rxe_a0", "TANDEM_CONFIG=/dev/null",
				"TANDEM_RAILS=rxe_a0,rxe_a1", "TANDEM_CONTACT=a2", mode->setting),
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

static void run_suite(const struct lab_mode *mode)
{
	const char *pattern =
		lab_is_long() ? BUILD_DIRECTORY "/tests/verbs/test_verbs_*" :
				BUILD_DIRECTORY
			"/tests/verbs/test_verbs_{ordering,shared,datagrams,unreliable}";
	glob_t programs;

	lab_begin();
	REQUIRE(!glob(pattern, GLOB_BRACE, NULL, &programs));
	for (size_t i = 0; i < programs.gl_pathc; i++)
		conform(mode, programs.gl_pathv[i]);
	globfree(&programs);
}

static void verbs_conform_in_psn_mode(void)
{
	run_suite(&lab_modes[LAB_PSN]);
}

static void verbs_conform_in_count_mode(void)
{
	run_suite(&lab_modes[LAB_COUNT]);
}

static const struct test_case cases[] = {
	TEST_CASE(verbs_conform_in_psn_mode),
	TEST_CASE(verbs_conform_in_count_mode),
};

int main(int argc, char **argv)
{
	return lab_main(argc, argv, cases, ARRAY_SIZE(cases));
}
