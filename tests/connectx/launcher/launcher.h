/* The launcher makes a mount namespace look like a host that has the NICs. Failures end it. */
#pragma once

#include "tests/connectx/link.h"

/* files.c */
/* The text lasts as long as the launcher does. */
const char *text(const char *format, ...) __attribute__((format(printf, 1, 2)));
/* These three make the directories above @path as well. */
void put_file(const char *path, const char *contents);
void put_link(const char *path, const char *target);
/* Shows the file or directory @source at @path too. */
void put_view(const char *path, const char *source);
/* Lets entries be added to @directory. Those it has stay, but for any that start with @hidden. */
void make_writable(const char *directory, const char *hidden);

/* sysfs.c */
void sysfs_furnish(const struct nic_settings *settings);
