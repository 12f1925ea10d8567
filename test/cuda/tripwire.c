/* Host buffers stop being examined while no driver is loaded, again after each other library. That
 * keeps no library loaded, and a driver that comes later is still noticed.
 *
 * run: unit gpu
 */
#include "test/cuda/exchange.h"

#include "opal/datatype/buffer.h"

#define SOME_LIBRARY "libBrokenLocale.so.1"

static void becomes_armed(void)
{
    opal_buffer_t buffer;
    for (int i = 0; *opal_device_tripwire; i++) {
        CHECK(i < 100000);
        CHECK_EQUAL(opal_buffer_init(&buffer, &rank, sizeof rank, opal_layout_bytes), 0);
    }
}

int main(void)
{
    start_pair();
    becomes_armed();
    void *library = dlopen(SOME_LIBRARY, RTLD_LAZY);
    CHECK(library && *opal_device_tripwire);
    becomes_armed();
    dlclose(library);
    CHECK(!dlopen(SOME_LIBRARY, RTLD_LAZY | RTLD_NOLOAD));

    exchange_new(MEMORY_DEVICE, MEMORY_DEVICE);
    for (int i = 0; i < 20000; i++) {
        int copy;
        swap(&i, &copy, 1, MPI_INT);
    }
    exchange_new(MEMORY_DEVICE, MEMORY_DEVICE);
    MPI_Finalize();
    return 0;
}
