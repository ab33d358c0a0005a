/* Storms in which several threads post and poll, short enough for ThreadSanitizer. */
#include "tests/connectx/storm.h"

#define THREADED_LOAD(...) NIC_LOAD("--threads=3", "--max-size=32768", ##__VA_ARGS__)

static void in_each_mode(const char *const *load)
{
	nics_begin(FOUR_RAILS, ROCE);
	storm(load, NULL, "PSN", NIC_FAULTS);
	nics_begin(FOUR_RAILS, INFINIBAND);
	storm(load, NULL, "count", NIC_FAULTS / 2);
	nics_begin(FOUR_RAILS, STRINGS("--quirk=reordering"));
	storm(load, "TANDEM_MODE=staged", "staged", NIC_FAULTS / 2);
}

static void each_thread_has_its_own_queues(void)
{
	in_each_mode(THREADED_LOAD());
}

static void the_threads_share_a_receive_queue(void)
{
	in_each_mode(THREADED_LOAD("--receives=32"));
}

/* The whole mix is posted in lists, and its atomics keep a queue pair off the direct path. */
static void lone_requests_take_the_direct_path(void)
{
	nics_begin(FOUR_RAILS, ROCE);
	storm(THREADED_LOAD("--mix=send,send-immediate,write,write-immediate,read", "--depth=2"),
	      NULL, "PSN", NIC_FAULTS);
}

static const struct test_case cases[] = {
	TEST_CASE(each_thread_has_its_own_queues),
	TEST_CASE(the_threads_share_a_receive_queue),
	TEST_CASE(lone_requests_take_the_direct_path),
};

int main(int argc, char **argv)
{
	return test_main(argc, argv, cases, ARRAY_SIZE(cases));
}
