ENTRY(reset)

SECTIONS {
    . = 0x08000000;
    .vectors : { KEEP(*(.vectors)) }
    .text : { *(.text*) *(.rodata*) *(.srodata*) }
    . = 0x20000000;
    .data : { *(.data*) *(.sdata*) }
    .bss : { *(.sbss*) *(.bss*) *(COMMON) }
    /DISCARD/ : { *(.ARM.exidx*) *(.eh_frame) }
}
