#include "bench/nic/gate.h"

#include <dlfcn.h>
#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

/* Each of Tandem's threads holds it for reading while it is awake, from its first sleep on. */
static pthread_rwlock_t gate = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
static __thread bool holding;
static atomic_bool used;

void gate_close(void)
{
	pthread_rwlock_wrlock(&gate);
}

void gate_open(void)
{
	pthread_rwlock_unlock(&gate);
}

bool gate_is_used(void)
{
	return used;
}

static bool is_tandems_thread(void)
{
	char name[16] = "";

	prctl(PR_GET_NAME, name);
	return gettid() != getpid() && strcmp(name, "connectx") != 0;
}

__attribute__((visibility("default"))) int ppoll(struct pollfd *fds, nfds_t nfds,
						 const struct timespec *timeout, const sigset_t *ss)
{
	typeof(ppoll) *real = dlsym(RTLD_NEXT, "ppoll");
	int result, error;

	if (!is_tandems_thread())
		return real(fds, nfds, timeout, ss);
	if (holding)
		pthread_rwlock_unlock(&gate);
	used = holding = true;
	result = real(fds, nfds, timeout, ss);
	error = errno;
	pthread_rwlock_rdlock(&gate);
	errno = error;
	return result;
}
