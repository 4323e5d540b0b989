/* Code and constants in "flash", and variables in "RAM". qemu loads both, so nothing is copied at start-up. */
ENTRY(_start)

PHDRS {
    flash PT_LOAD FLAGS(5);
    ram PT_LOAD FLAGS(6);
    thread PT_TLS;
}

SECTIONS {
    . = 0x08000000;
    /* Some of newlib is aligned to 64 bytes. Unless it goes first, sizes move in steps of that much. */
    .text : { *(SORT_BY_ALIGNMENT(.text*)) } :flash
    .rodata : { *(SORT_BY_ALIGNMENT(.rodata*)) *(SORT_BY_ALIGNMENT(.srodata*)) } :flash

    . = 0x20000000;
    .data : {
        *(.data .data.*)
        PROVIDE(__global_pointer$ = . + 0x800);
        *(.sdata .sdata.*)
    } :ram
    /* picolibc's errno is thread-local. start.c has the room for it. */
    .tbss : { *(.tbss .tbss.*) } :ram :thread
    .bss : { *(.sbss .sbss.* .bss .bss.* COMMON) } :ram

    /DISCARD/ : { *(.ARM.exidx* .ARM.extab* .eh_frame) }
}
