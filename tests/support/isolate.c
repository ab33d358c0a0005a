#include "tests/support/isolate.h"

#include <errno.h>
#include <net/if.h>
#include <sched.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/socket.h>
#include <unistd.h>

#include "tests/support/runner.h"
#include "tools/testbed/namespace.h"

void isolate_network(void)
{
	struct ifreq request = { .ifr_name = "lo", .ifr_flags = IFF_UP };
	int control;

	if (!namespace_enter_new())
		test_skip("it needs a network namespace of its own");
	control = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	REQUIRE(control >= 0);
	REQUIRE(ioctl(control, SIOCSIFFLAGS, &request) == 0);
	close(control);
}

void isolate_mounts(void)
{
	if (unshare(CLONE_NEWNS) != 0)
		test_skip("cannot make a mount namespace: %s", strerror(errno));
	REQUIRE(mount("none", "/", NULL, MS_REC | MS_PRIVATE, NULL) == 0);
}
