/* Code and constants in "flash", and variables in "RAM". qemu loads both, so nothing is copied at start-up. */
ENTRY(_start)

PHDRS {
    flash PT_LOAD FLAGS(5);
    ram PT_LOAD FLAGS(6);
}

SECTIONS {
    . = 0x08000000;
    .text : { *(.text .text.*) } :flash
    .rodata : { *(SORT_BY_ALIGNMENT(.rodata*)) *(SORT_BY_ALIGNMENT(.srodata*)) } :flash

    . = 0x20000000;
    .data : {
        *(.data .data.*)
        PROVIDE(__global_pointer$ = . + 0x800);
        *(.sdata .sdata.*)
    } :ram
    .bss : { *(.sbss .sbss.* .bss .bss.* COMMON) } :ram

    /DISCARD/ : { *(.ARM.exidx* .ARM.extab* .eh_frame) }
}
