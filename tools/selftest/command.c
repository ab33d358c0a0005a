/* `tandem selftest`: becomes the program that does the work. */
#include "tools/command.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "common/base.h"
#include "common/say.h"
#include "tools/launch.h"

int command_selftest(UNUSED int argc, char **argv)
{
	char path[PATH_MAX];

	if (!find_installed(path, "libexec/tandem-selftest"))
		return EXIT_INCOMPLETE;
	argv[0] = path;
	execv(path, argv);
	say("cannot run %s: %s", path, strerror(errno));
	return EXIT_INCOMPLETE;
}
