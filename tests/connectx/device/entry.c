/* The calls of the C library through which a process meets the kernel's RDMA subsystem. */
#include <dlfcn.h>
#include <linux/netlink.h>
#include <rdma/rdma_user_ioctl_cmds.h>
#include <stdarg.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/connectx/device/nic.h"

#define EXPORTED __attribute__((visibility("default")))
/* Others, such as UCX, watch the C library's own functions; so those are called, not the kernel. */
#define NEXT(function)                                      \
	({                                                  \
		static typeof(function) *_Atomic next;      \
		next = next ?: dlsym(RTLD_NEXT, #function); \
		(typeof(function) *)next;                   \
	})
#define MOST_DESCRIPTORS (1 << 20)

/* So that closing any other takes no lock, as it must not in a signal handler. */
static atomic_bool watched[MOST_DESCRIPTORS];

void descriptor_watch(int fd)
{
	watched[fd % MOST_DESCRIPTORS] = true;
}

EXPORTED int close(int fd)
{
	if (fd >= 0 && watched[fd % MOST_DESCRIPTORS]) {
		watched[fd % MOST_DESCRIPTORS] = false;
		nic_lock();
		descriptor_closed(fd);
		nic_unlock();
	}
	return NEXT(close)(fd);
}

EXPORTED int ioctl(int fd, unsigned long request, ...)
{
	va_list arguments;
	void *argument;
	int error;

	va_start(arguments, request);
	argument = va_arg(arguments, void *);
	va_end(arguments);
	if (request != RDMA_VERBS_IOCTL || !nic_present())
		return NEXT(ioctl)(fd, request, argument);
	error = uverbs_ioctl(fd, argument);
	if (error)
		errno = error;
	return error ? -1 : 0;
}

/* In this family processes talk to each other, so the answers can come from a socket of ours. */
EXPORTED int socket(int domain, int type, int protocol)
{
	if (domain == AF_NETLINK && protocol == NETLINK_RDMA && nic_present())
		protocol = NETLINK_USERSOCK;
	return NEXT(socket)(domain, type, protocol);
}

static bool stands_for_rdma_netlink(int fd)
{
	socklen_t size = sizeof(int);
	int domain, protocol;

	return !getsockopt(fd, SOL_SOCKET, SO_DOMAIN, &domain, &size) && domain == AF_NETLINK &&
	       !getsockopt(fd, SOL_SOCKET, SO_PROTOCOL, &protocol, &size) &&
	       protocol == NETLINK_USERSOCK && nic_present();
}

/* What is meant for the kernel is refused there. */
EXPORTED ssize_t sendmsg(int fd, const struct msghdr *message, int flags)
{
	ssize_t size = NEXT(sendmsg)(fd, message, flags);
	_Alignas(struct nlmsghdr) char request[256] = "";

	if (size >= 0 || errno != ECONNREFUSED || !stands_for_rdma_netlink(fd))
		return size;
	size = 0;
	for (size_t i = 0; i < message->msg_iovlen; i++) {
		size_t part = MIN(message->msg_iov[i].iov_len, sizeof(request) - size);

		memcpy(request + size, message->msg_iov[i].iov_base, part);
		size += part;
	}
	netlink_answer(fd, request);
	return size;
}

static void rescue(void *start, size_t length)
{
	int error = errno;

	if (!pages_any())
		return;
	nic_lock();
	pages_rescue(start, length);
	nic_unlock();
	errno = error;
}

EXPORTED int munmap(void *addr, size_t len)
{
	rescue(addr, len);
	return NEXT(munmap)(addr, len);
}

EXPORTED void *mmap(void *addr, size_t len, int prot, int flags, int fd, off_t offset)
{
	if (flags & MAP_FIXED)
		rescue(addr, len);
	return NEXT(mmap)(addr, len, prot, flags, fd, offset);
}

EXPORTED void *mmap64(void *addr, size_t len, int prot, int flags, int fd, off64_t offset)
	__attribute__((alias("mmap")));

EXPORTED int madvise(void *addr, size_t len, int advice)
{
	if (advice == MADV_DONTNEED || advice == MADV_FREE)
		rescue(addr, len);
	return NEXT(madvise)(addr, len, advice);
}

EXPORTED void *mremap(void *addr, size_t old_len, size_t new_len, int flags, ...)
{
	va_list arguments;
	void *to = NULL;

	va_start(arguments, flags);
	if (flags & MREMAP_FIXED)
		to = va_arg(arguments, void *);
	va_end(arguments);
	if (!pages_any())
		return NEXT(mremap)(addr, old_len, new_len, flags, to);

	if (to)
		rescue(to, new_len);
	if (new_len < old_len)
		rescue((char *)addr + new_len, old_len - new_len);
	nic_lock();
	to = NEXT(mremap)(addr, old_len, new_len, flags, to);
	if (to != MAP_FAILED)
		pages_follow(addr, MIN(old_len, new_len), to);
	nic_unlock();
	return to;
}
