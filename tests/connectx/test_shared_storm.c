/* Storms of faults for shared receive queues and UC, from several threads. */
#include <stdio.h>

#include "tests/connectx/storm.h"

#define FAULTS_FOR_MODE (LONG_SET ? 200 : NIC_FAULTS)
#define FAULTS_FOR_QUIRK (LONG_SET ? 50 : NIC_FAULTS / 2)

#define THREADED_LOAD(...) NIC_LOAD("--threads=2", __VA_ARGS__)
#define SHARED_LOAD THREADED_LOAD("--receives=32")
/* Messages of several packets, so that a fault can find the one receive half filled. */
#define SCARCE_LOAD(...)                                                                  \
	THREADED_LOAD("--receives=1", "--depth=2", "--min-size=4096", "--max-size=16384", \
		      ##__VA_ARGS__)
/* On a short wire the emulated NICs take both processors, to resend what found no receive. */
#define LONG_WIRE "--delay=500"
#define UNRELIABLE_LOAD(...)                                                             \
	THREADED_LOAD("--unreliable", "--mix=send,send-immediate,write,write-immediate", \
		      __VA_ARGS__)

/* @option is for the launcher, or NULL. */
static void in_each_mode(const char *const *load, const char *option, int faults)
{
	nics_begin(FOUR_RAILS, STRINGS(option));
	storm(load, NULL, "PSN", faults);
	nics_begin(FOUR_RAILS, STRINGS("--infiniband", option));
	storm(load, NULL, "count", faults);
	nics_begin(FOUR_RAILS, STRINGS("--quirk=reordering", option));
	storm(load, "TANDEM_MODE=staged", "staged", faults);
}

static void one_queue_for_all(void)
{
	in_each_mode(SHARED_LOAD, NULL, FAULTS_FOR_MODE);
}

static void one_receive_for_all(void)
{
	in_each_mode(SCARCE_LOAD(), LONG_WIRE, FAULTS_FOR_QUIRK);
}

/* UC is always staged. The lines name the mode of the path. */
static void unreliable(void)
{
	nics_begin(FOUR_RAILS, ROCE);
	storm(UNRELIABLE_LOAD("--starve=0"), NULL, "PSN", FAULTS_FOR_MODE);
	nics_begin(FOUR_RAILS, INFINIBAND);
	storm(UNRELIABLE_LOAD("--receives=32"), NULL, "count", FAULTS_FOR_MODE);
}

static void under_each_quirk(void)
{
	static const struct {
		const char *quirk, *mode;
	} rows[] = {
		{ "lost-shared-receive", "PSN" },
		{ "lost-successes", "PSN" },
		{ "no-flush", "PSN" },
		{ "no-reset", "PSN" },
		{ "stale-psn", "count" },
		{ "reused-keys", "PSN" },
		{ "pci-match", "PSN" },
		{ "foreign-gids", "PSN" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(rows); i++) {
		const char *quirk = formatted("--quirk=%s", rows[i].quirk);

		printf("  %s\n", rows[i].quirk);
		nics_begin(FOUR_RAILS, STRINGS(quirk, "--command-time=200"));
		storm(SHARED_LOAD, NULL, rows[i].mode, FAULTS_FOR_QUIRK);
		if (!LONG_SET)
			continue;
		nics_begin(FOUR_RAILS, STRINGS(quirk, "--command-time=200"));
		storm(UNRELIABLE_LOAD("--receives=32"), NULL, rows[i].mode, FAULTS_FOR_QUIRK);
	}
}

static void the_only_receive_is_dropped_half_filled(void)
{
	nics_begin(FOUR_RAILS, STRINGS("--quirk=lost-shared-receive", "--rate=200", LONG_WIRE));
	storm(SCARCE_LOAD(), NULL, "PSN", FAULTS_FOR_QUIRK);
}

/* The server's threads are on two NICs, and a cut moves only some of the client's queue pairs. */
static void a_queue_is_divided_between_nics(void)
{
	nics_begin(ONE_FABRIC, ROCE);
	storm(THREADED_LOAD("--receives=32", "--server-devices=mlx5_0,mlx5_1"), NULL, "PSN",
	      FAULTS_FOR_QUIRK);
	nics_begin(ONE_FABRIC, STRINGS(LONG_WIRE));
	storm(SCARCE_LOAD("--server-devices=mlx5_0,mlx5_1"), NULL, "PSN", FAULTS_FOR_QUIRK);
}

static const struct test_case cases[] = {
	TEST_CASE(one_queue_for_all),
	TEST_CASE(one_receive_for_all),
	TEST_CASE(a_queue_is_divided_between_nics),
	TEST_CASE(unreliable),
	TEST_CASE(under_each_quirk),
	TEST_CASE(the_only_receive_is_dropped_half_filled),
};

int main(int argc, char **argv)
{
	return test_main(argc, argv, cases, ARRAY_SIZE(cases));
}
