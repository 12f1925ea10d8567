/* Makes the bytes of FILE into the array NAME, which ends at NAME_end. */
#define PASTE(name, suffix) name##suffix
#define END(name) PASTE(name, _end)

    .section .rodata
    .balign 16
    .globl NAME, END(NAME)
NAME:
    .incbin FILE
END(NAME):
    .section .note.GNU-stack, "", %progbits
