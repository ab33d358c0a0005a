/* A third host at the doors of a running job that has no secret. The job must not notice. */
#include <arpa/inet.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "common/random.h"
#include "providers/rails/beacon.h"
#include "tests/support/scratch.h"
#include "tests/trust/stranger.h"

#define SERVERS_DESCRIPTORS 256
#define FLOOD 600
#define QUERIES 20
#define EVERYBODY "255.255.255.255"

static void start(void)
{
	scenario_begin((struct testbed_layout){ .hosts = 3, .rails = 2 });
	scenario_start(CHECKER_WITH("--queue-pairs=2"), NULL);
	EXPECT(makes_progress());
	REQUIRE(!credentials_renew(""));
}

static void finish(void)
{
	EXPECT(makes_progress());
	scenario_finish((struct lines){ 0 });
}

static int say_to_server(const void *bytes, size_t size)
{
	int fd = stranger_connect(HOST_C, HOST_B);

	send(fd, bytes, size, MSG_NOSIGNAL);
	return fd;
}

static struct hello hello_with(uint32_t version, uint32_t size)
{
	return (struct hello){ .preamble = { "TANDEM\r\n", version, size } };
}

static void nonsense_is_shut_out(void)
{
	static const char request[] = "GET /metrics HTTP/1.1\r\nHost: b\r\n\r\n";
	static uint8_t noise[64 * KIB];
	struct hello absurd = hello_with(WIRE_VERSION, UINT32_MAX);
	struct hello keyless[2] = { hello_with(WIRE_VERSION, sizeof(struct hello)) };
	struct greeting overfull = { 0 };
	int fd;

	start();
	REQUIRE(random_fill(noise, 256));
	EXPECT(is_shut_out(say_to_server(request, strlen(request))));
	EXPECT(is_shut_out(say_to_server(noise, sizeof(noise))));
	EXPECT(is_shut_out(say_to_server(&absurd, sizeof(absurd))));
	EXPECT(is_shut_out(say_to_server(keyless, sizeof(keyless))));

	fd = stranger_connect(HOST_C, HOST_B);
	EXPECT(!stranger_pass(fd) && send(fd, noise, sizeof(noise), MSG_NOSIGNAL) > 0);
	EXPECT(is_shut_out(fd));
	overfull.from = stranger_card();
	overfull.from.rail_count = UINT32_MAX;
	EXPECT(!stranger_greet(HOST_B, &overfull));
	finish();
}

static void another_version_is_refused_in_words_once(void)
{
	const struct preamble later = hello_with(WIRE_VERSION + 1, 4096).preamble;
	const char *errors;

	start();
	for (int i = 0; i < 3; i++) {
		int fd = say_to_server(&later, sizeof(later));
		struct preamble reply;

		EXPECT(stranger_read(fd, &reply, sizeof(reply)) && reply.version == WIRE_VERSION);
		EXPECT(is_shut_out(fd));
	}
	EXPECT(makes_progress() && settles());
	errors = process_errors(scenario.job.server);
	CHECK_CONTAINS(
		errors,
		formatted(
			"10.77.0.3 speaks version %d of the wire protocol, and this process version %d",
			WIRE_VERSION + 1, WIRE_VERSION));
	CHECK_NUMBER(occurrences(errors, "\n"), 1);
}

static int servers_descriptors(void)
{
	return count_entries(formatted("/proc/%d/fd", process_id(scenario.job.server)));
}

static void a_flood_of_half_open_connections_costs_few_descriptors_for_a_while(void)
{
	const struct rlimit few = { SERVERS_DESCRIPTORS, SERVERS_DESCRIPTORS };
	const struct hello hello = hello_with(WIRE_VERSION, sizeof(hello));
	static int flood[FLOOD];
	int before, most = 0;

	start();
	REQUIRE(!prlimit(process_id(scenario.job.server), RLIMIT_NOFILE, &few, NULL));
	before = servers_descriptors();
	for (int i = 0; i < FLOOD; i++) {
		flood[i] = say_to_server(&hello, i % (sizeof(hello) + 1));
		most = MAX(most, servers_descriptors());
	}
	/* A few more are its own: those of a path that it is opening, and of its status file. */
	CU_ASSERT(most > before && most < before + SERVERS_DESCRIPTORS / 4);

	/* The newest goes only when its time is up. */
	EXPECT(makes_progress());
	for (int i = 0; i < FLOOD; i++)
		EXPECT(is_shut_out(flood[i]));
	finish();
}

static void a_peers_card_opens_no_path(void)
{
	struct card cards[2];

	start();
	cards[HOST_A] = stranger_ask_card(HOST_A);
	cards[HOST_B] = stranger_ask_card(HOST_B);
	for (unsigned int round = 0; round < 4; round++) {
		unsigned int victim = round % 2;
		struct greeting greeting = { .purpose = PURPOSE_PATH,
					     .generation = UINT64_MAX,
					     .to_incarnation = cards[victim].incarnation,
					     .from = cards[!victim] };

		if (round / 2)
			greeting.from.public_key = *credentials_public_key();
		EXPECT(!stranger_greet(victim, &greeting));
	}
	finish();
}

/* The job calls whoever has no path to it. This answers as @card, with the test's own key. */
static void answer_call(int listener, const struct card *card)
{
	struct greeting greeting;
	int fd = accept(listener, NULL, NULL);

	EXPECT(fd >= 0 && !stranger_be_challenged(fd));
	EXPECT(stranger_read(fd, &greeting, sizeof(greeting)));
	greeting = (struct greeting){ .purpose = PURPOSE_ACCEPTED, .from = *card };
	EXPECT(!greeting_send(fd, &greeting) && is_shut_out(fd));
}

/* From the peer's own host, too, where the source address is right. */
static void a_claim_to_a_living_peers_address_does_not_unseat_it(void)
{
	struct greeting claim = { .purpose = PURPOSE_CALL }, reply;
	int listener;

	start();
	listener = stranger_listen(HOST_C, DOOR_PORT);
	claim.to_incarnation = stranger_ask_card(HOST_B).incarnation;
	claim.from = stranger_card();
	claim.from.address = stranger_ask_card(HOST_A).address;
	stranger_add_door(&claim.from, HOST_C);
	for (unsigned int host = HOST_A; host <= HOST_C; host++) {
		int fd = stranger_connect(host, HOST_B);

		EXPECT(!stranger_pass(fd) && !greeting_send(fd, &claim));
		EXPECT(stranger_read(fd, &reply, sizeof(reply)) && is_shut_out(fd));
		if (host == HOST_A)
			answer_call(listener, &claim.from);
		EXPECT(makes_progress());
	}
	close(listener);
	finish();
}

/* The client is stopped meanwhile, so it wakes to find a living process at its peer's address. */
static void a_restarted_peer_is_not_taken_for_the_old_one(void)
{
	const struct job_plan plan = { .tandem = TANDEM_COMMAND,
				       .arguments = CHECKER_WITH("--queue-pairs=2"),
				       .client_host = HOST_C,
				       .server_host = HOST_B };
	struct job first;
	struct card old, new;

	start();
	old = stranger_ask_card(HOST_B);
	first = scenario.job;
	process_signal(first.client, SIGSTOP);
	process_signal(first.server, SIGKILL);
	EXPECT(process_wait(first.server, LIMIT) != PROCESS_RUNNING);
	REQUIRE(job_start(&scenario.job, scenario.testbed, &plan));
	EXPECT(makes_progress());
	new = stranger_ask_card(HOST_B);
	EXPECT(!memcmp(&old.address, &new.address, sizeof(old.address)));

	process_signal(first.client, SIGCONT);
	EXPECT(process_wait(first.client, LIMIT) == 1);
	/* A queue pair that was stopped with no request outstanding is told by an event. */
	if (!strstr(process_output(first.client), "local work queue catastrophic error"))
		CHECK_CONTAINS(process_output(first.client), "transport retry counter exceeded");
	job_destroy(&first);
	finish();
}

static int beacon_socket(unsigned int rail)
{
	const char *interface = testbed_interface(scenario.testbed, HOST_C, rail);
	int fd;

	EXPECT(testbed_enter(scenario.testbed, HOST_C));
	fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	socket_set(fd, SOL_SOCKET, SO_BROADCAST, 1);
	EXPECT(!setsockopt(fd, SOL_SOCKET, SO_BINDTODEVICE, interface, strlen(interface)));
	return fd;
}

/* Returns a socket on the first rail that hears the answers, which are sent to @answer_port. */
static int ask_for(struct address sought, unsigned int rail, const char *destination,
		   uint16_t answer_port)
{
	struct beacon_datagram query = { BEACON_MAGIC,
					 { .who.port = answer_port, .sought = sought } };
	struct sockaddr_in own = { .sin_family = AF_INET, .sin_port = htons(answer_port) };
	struct sockaddr_in to = { .sin_family = AF_INET,
				  .sin_port = htons(DOOR_PORT),
				  .sin_addr.s_addr = inet_addr(destination) };
	int listener = beacon_socket(0), sender = beacon_socket(rail);

	EXPECT(!bind(listener, (struct sockaddr *)&own, sizeof(own)));
	for (int i = 0; i < QUERIES; i++)
		EXPECT(sendto(sender, &query, sizeof(query), 0, (struct sockaddr *)&to,
			      sizeof(to)) > 0);
	close(sender);
	return listener;
}

static int count_answers(int listener)
{
	struct beacon_datagram answer;
	int count = 0;

	while (recv(listener, &answer, sizeof(answer), MSG_DONTWAIT) == sizeof(answer))
		count++;
	close(listener);
	return count;
}

static void only_a_broadcast_on_a_rail_that_names_the_process_is_answered(void)
{
	struct address server, other;
	int ignored[3], heeded;

	start();
	other = server = stranger_ask_card(HOST_B).address;
	other.gid[sizeof(other.gid) - 1]++;
	ignored[0] = ask_for(server, TESTBED_MANAGEMENT, EVERYBODY, DOOR_PORT + 1);
	ignored[1] =
		ask_for(server, 0, testbed_address(scenario.testbed, HOST_B, 0), DOOR_PORT + 2);
	ignored[2] = ask_for(other, 0, EVERYBODY, DOOR_PORT + 3);
	heeded = ask_for(server, 1, EVERYBODY, DOOR_PORT + 4);
	EXPECT(poll(&(struct pollfd){ .fd = heeded, .events = POLLIN }, 1, LIMIT / MILLISECOND) ==
	       1);
	EXPECT(makes_progress());
	CU_ASSERT(count_answers(heeded) < QUERIES / 2);
	for (size_t i = 0; i < ARRAY_SIZE(ignored); i++)
		CHECK_NUMBER(count_answers(ignored[i]), 0);
	finish();
}

static const struct test_case cases[] = {
	TEST_CASE(nonsense_is_shut_out),
	TEST_CASE(another_version_is_refused_in_words_once),
	TEST_CASE(a_flood_of_half_open_connections_costs_few_descriptors_for_a_while),
	TEST_CASE(a_peers_card_opens_no_path),
	TEST_CASE(a_claim_to_a_living_peers_address_does_not_unseat_it),
	TEST_CASE(a_restarted_peer_is_not_taken_for_the_old_one),
	TEST_CASE(only_a_broadcast_on_a_rail_that_names_the_process_is_answered),
};

int main(int argc, char **argv)
{
	return test_main(argc, argv, cases, ARRAY_SIZE(cases));
}
