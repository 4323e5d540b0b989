CC = arm-none-eabi-gcc
TARGET = -mcpu=cortex-m4 -mthumb
CFLAGS = $(TARGET) -Os -ffreestanding -ffunction-sections -fdata-sections -fomit-frame-pointer $(EXTRA)
LDFLAGS = -nostdlib -T link.ld -Wl,--gc-sections

app.elf: main.o board.o libframe.a
	$(CC) $(CFLAGS) $(LDFLAGS) $^ -o $@

libframe.a: frame.o filter.o
	rm -f $@ && $(AR) rcs $@ $^

main.o board.o frame.o filter.o: logger.h
