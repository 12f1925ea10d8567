/* Notices that all ranks are blocked in MPI, and says what each waits for. */
#pragma once

/* Call it a few times a second. Prints once when the jobs have been stuck for opal_hang_report. */
void mpirun_hangs_check(void);

/* Prints `headline`, then what each running rank is doing. */
void mpirun_hangs_report(const char *headline);
