# Builds the sketch without the Arduino IDE, from Debian's gcc-avr, avr-libc and arduino-core-avr.
#     make -C firmware [BOARD=mega]

BOARD ?= uno
BUILD ?= build
ARDUINO ?= /usr/share/arduino/hardware/arduino/avr

CHIP_uno = -mmcu=atmega328p -I$(ARDUINO)/variants/standard
CHIP_nano = -mmcu=atmega328p -I$(ARDUINO)/variants/eightanaloginputs
CHIP_mega = -mmcu=atmega2560 -I$(ARDUINO)/variants/mega
CHIP = $(or $(CHIP_$(BOARD)),$(error BOARD is uno, nano or mega, not $(BOARD)))

CORE = $(ARDUINO)/cores/arduino
# The IDE's own optimisation flags, so that the timing tested is the timing uploaded.
FLAGS = $(CHIP) -I$(CORE) -DF_CPU=16000000L -DARDUINO=10807 -DARDUINO_ARCH_AVR \
	-Os -flto -ffunction-sections -fdata-sections
CXX_FLAGS = $(FLAGS) -std=gnu++11 -fno-exceptions -fno-threadsafe-statics
PARTS = hooks.c wiring.c wiring_analog.c wiring_digital.c \
	abi.cpp main.cpp HardwareSerial.cpp HardwareSerial0.cpp Print.cpp
OUT = $(BUILD)/$(BOARD)

$(OUT)/rigloop.hex: $(OUT)/rigloop.elf
	avr-objcopy -O ihex -R .eeprom $< $@

$(OUT)/rigloop.elf: $(OUT)/rigloop.o $(PARTS:%=$(OUT)/%.o)
	avr-gcc $(FLAGS) -Wl,--gc-sections $^ -o $@

$(OUT)/rigloop.o: rigloop/rigloop.ino $(wildcard rigloop/*.h) | $(OUT)
	avr-g++ $(CXX_FLAGS) -Wall -Werror -x c++ -c $< -o $@

$(OUT)/%.c.o: $(CORE)/%.c | $(OUT)
	avr-gcc $(FLAGS) -std=gnu11 -c $< -o $@

$(OUT)/%.cpp.o: $(CORE)/%.cpp | $(OUT)
	avr-g++ $(CXX_FLAGS) -c $< -o $@

$(OUT):
	mkdir -p $@
