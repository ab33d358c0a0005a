#include "tests/support/isolate.h"

#include <errno.h>
#include <net/if.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/socket.h>
#include <unistd.h>

#include "tests/support/runner.h"

static bool write_setting(const char *path, const char *text)
{
	FILE *file = fopen(path, "we");

	if (!file)
		return false;
	fputs(text, file);
	return fclose(file) == 0;
}

static bool become_root_of_user_namespace(void)
{
	char user_map[32], group_map[32];

	snprintf(user_map, sizeof(user_map), "0 %u 1", geteuid());
	snprintf(group_map, sizeof(group_map), "0 %u 1", getegid());
	return unshare(CLONE_NEWUSER) == 0 && write_setting("/proc/self/setgroups", "deny") &&
	       write_setting("/proc/self/uid_map", user_map) &&
	       write_setting("/proc/self/gid_map", group_map);
}

static void enter_new_namespace(int kind, const char *name)
{
	if (unshare(kind) == 0)
		return;
	if (errno != EPERM || !become_root_of_user_namespace() || unshare(kind) != 0)
		test_skip("cannot make a %s namespace: %s", name, strerror(errno));
}

void isolate_network(void)
{
	struct ifreq request = { .ifr_name = "lo", .ifr_flags = IFF_UP };
	int control;

	enter_new_namespace(CLONE_NEWNET, "network");
	control = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	REQUIRE(control >= 0);
	REQUIRE(ioctl(control, SIOCSIFFLAGS, &request) == 0);
	close(control);
}

void isolate_mounts(void)
{
	enter_new_namespace(CLONE_NEWNS, "mount");
	REQUIRE(mount("none", "/", NULL, MS_REC | MS_PRIVATE, NULL) == 0);
}
