/* Where Opaline is installed. */
#pragma once

/* The absolute path of the folder that holds bin, lib and include, found from the library's own
 * file, so that an install can be moved. Any thread may call it. */
const char *opal_install_prefix(void);
