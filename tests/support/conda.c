#include "tests/support/conda.h"

#include <unistd.h>

#include "tests/support/runner.h"
#include "tests/support/scratch.h"

const char *conda_path(const char *environment, const char *relative)
{
	const char *cache = getenv("XDG_CACHE_HOME"), *prefix;

	if (!cache || !*cache)
		cache = formatted("%s/.cache", getenv("HOME") ?: "");
	prefix = formatted("%s/tandem-conda/%s", cache, environment);
	if (access(formatted("%s/packages", prefix), F_OK) != 0)
		test_skip("%s is missing; ./dev fetches it from conda-forge, with micromamba",
			  prefix);
	return formatted("%s/%s", prefix, relative);
}
