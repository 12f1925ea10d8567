/* Lets one thread at a time add commands to streams, while the program has given us any.
 *
 * The driver gives an idle stream a free hardware queue with its next command. Two threads that add
 * commands at once can get the same one, and then our work may be stuck behind a wait for that very
 * work. Under MPS, where a process has two queues, one or two such races in a hundred end so.
 */
#pragma once

/* These need no lock, and do not nest. A call that is held up in the driver has its queue by then,
 * so others wait for it only briefly. Ending twice does no harm. */
void cuda_submission_begin(void);
void cuda_submission_end(void);
