/* Clients from conda-forge, in the environments that `dev` lists and creates. */
#pragma once

/*
 * The path of @relative, such as "bin/mpiexec", in @environment. It lasts as long as the test does.
 * Skips the test if there is no such environment.
 */
const char *conda_path(const char *environment, const char *relative);
