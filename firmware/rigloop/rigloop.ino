// rigloop's firmware for the Arduino Uno, Nano and Mega. It needs no library: open it and upload.
//
// It speaks Firmata's digital and analog messages, and adds times stamped on the board, pulses
// timed on the board, a faster link and a watchdog. Every pin floats until the PC sets it up.
// docs/drivers/firmware.md lists the messages.

#if !defined(__AVR_ATmega328P__) && !defined(__AVR_ATmega2560__) || F_CPU != 16000000L
#error "This firmware is for a 16 MHz Uno, Nano or Mega. On other boards, use StandardFirmata."
#endif

#include "inputs.h"
#include "outputs.h"

enum Command : uint8_t {
  DIGITAL_BANK = 0x90, REPORT_ANALOG = 0xC0, REPORT_BANK = 0xD0, ANALOG_VALUE = 0xE0,
  SYSEX = 0xF0, PIN_MODE = 0xF4, PIN_VALUE = 0xF5, END_SYSEX = 0xF7, VERSION = 0xF9, RESET = 0xFF,
};
enum Sysex : uint8_t {
  START = 0x01, STOP, IDLE_LEVEL, PULSE, STAMP, TROUBLE,  // Firmata leaves 0x01 to 0x0F to users
  ASK_ANALOG_MAP = 0x69, ANALOG_MAP, ASK_CAPABILITIES, CAPABILITIES,
  FIRMWARE = 0x79, SAMPLING_INTERVAL,
};
enum Mode : uint8_t { MODE_INPUT, MODE_OUTPUT, MODE_ANALOG, MODE_PULL_UP = 0x0B, NONE = 0x7F };
enum Trouble : uint8_t { MISSED_EDGES, SKIPPED_SAMPLES, BROKEN_COMMANDS, WATCHDOG_FIRED, TROUBLES };

const uint8_t MAJOR = 1, MINOR = 0;
const uint32_t BOOT_BAUD = 57600;
const uint32_t TICK_US = 50000;
const int32_t CATCH_UP_US = 5000;  // a burst of edges may delay samples by this much
const uint8_t PINS = A0 + NUM_ANALOG_INPUTS;

bool started;
uint16_t reportedBanks, sampledChannels;
uint8_t sentBanks[inputs::BANKS];
uint32_t intervalUs = 19000, nextSampleUs, lastTickUs;
uint16_t troubles[TROUBLES];

uint8_t command, data[8], dataCount;

bool isDigital(uint8_t pin) { return pin > 1 && pin < NUM_DIGITAL_PINS; }  // 0 and 1 are the link

void note(Trouble trouble, uint16_t count) { troubles[trouble] = min(troubles[trouble] + count, 0x3FFFu); }

void send(uint8_t first, uint16_t value) {
  Serial.write(first);
  Serial.write(value & 0x7F);
  Serial.write(value >> 7);
}

void beginSysex(Sysex kind) {
  Serial.write(SYSEX);
  Serial.write(kind);
}

// The time of the digital and analog messages that follow it.
void sendStamp(uint32_t us) {
  if (!started) return;
  beginSysex(STAMP);
  uint8_t check = 0;
  for (uint8_t i = 0; i < 4; i++, us >>= 7) {
    Serial.write(uint8_t(us & 0x7F));
    check ^= us & 0x7F;
  }
  Serial.write(check);
  Serial.write(END_SYSEX);
}

void sendBank(uint8_t bank) { send(DIGITAL_BANK | bank, sentBanks[bank] = inputs::banks[bank]); }

void sendVersion() { send(VERSION, 2 | 5 << 7); }

void sendName() {
  Serial.write(SYSEX);
  send(FIRMWARE, MAJOR | MINOR << 7);
  for (const char *letter = "rigloop"; *letter; letter++) {
    Serial.write(*letter);
    Serial.write(0);
  }
  Serial.write(END_SYSEX);
}

void sendCapabilities() {
  const uint8_t digital[] = {MODE_INPUT, 1, MODE_PULL_UP, 1, MODE_OUTPUT, 1}, analog[] = {MODE_ANALOG, 10};
  beginSysex(CAPABILITIES);
  for (uint8_t pin = 0; pin < PINS; pin++) {
    if (isDigital(pin)) Serial.write(digital, sizeof digital);
    if (pin >= A0) Serial.write(analog, sizeof analog);
    Serial.write(NONE);
  }
  Serial.write(END_SYSEX);
}

void sendAnalogMap() {
  beginSysex(ANALOG_MAP);
  for (uint8_t pin = 0; pin < PINS; pin++) Serial.write(pin >= A0 ? pin - A0 : NONE);
  Serial.write(END_SYSEX);
}

bool sendNextChange() {
  uint32_t us;
  if (inputs::listen()) note(MISSED_EDGES, 1);
  if (!inputs::take(us)) return false;
  for (uint8_t bank = 0; bank < inputs::BANKS; bank++) {
    if (!bitRead(reportedBanks, bank) || sentBanks[bank] == inputs::banks[bank]) continue;
    sendStamp(us);
    sendBank(bank);
  }
  return true;
}

void reportBank(uint8_t bank, bool on) {
  if (bank >= inputs::BANKS) return;
  // Changes from before the request are history, not news.
  for (uint8_t i = 0; i < inputs::QUEUE && sendNextChange(); i++) {}
  bitWrite(reportedBanks, bank, on);
  if (!on) return;
  sendStamp(micros());
  sendBank(bank);
}

void setMode(uint8_t pin, uint8_t mode, bool idleHigh) {
  if (!isDigital(pin)) return;
  inputs::remove(pin);
  if (mode == MODE_OUTPUT) return outputs::add(pin, idleHigh);
  outputs::remove(pin);
  if (mode == MODE_INPUT || mode == MODE_PULL_UP) inputs::add(pin, mode == MODE_PULL_UP);
  else pinMode(pin, INPUT);
}

void restart(bool start, uint32_t baud) {
  outputs::removeAll();
  inputs::removeAll();
  reportedBanks = sampledChannels = 0;
  memset(troubles, 0, sizeof troubles);
  outputs::guarded = started = start;
  Serial.flush();
  Serial.begin(baud);
}

uint32_t number(uint8_t from) {
  uint32_t value = 0;
  for (uint8_t i = dataCount; i > from;) value = value << 7 | data[--i];
  return value;
}

void obeySysex() {
  uint8_t kind = data[0];
  if (kind == PULSE && dataCount == 6) outputs::pulse(data[1], number(2));
  else if (kind == IDLE_LEVEL && dataCount == 3) setMode(data[1], MODE_OUTPUT, data[2]);
  else if (kind == START && dataCount == 4 && number(1) >= BOOT_BAUD) restart(true, number(1));
  else if (kind == STOP && dataCount == 1) restart(false, BOOT_BAUD);
  else if (kind == SAMPLING_INTERVAL && dataCount == 3) intervalUs = max(number(1), 1ul) * 1000;
  else if (kind == FIRMWARE) sendName();
  else if (kind == ASK_CAPABILITIES) sendCapabilities();
  else if (kind == ASK_ANALOG_MAP) sendAnalogMap();
  else note(BROKEN_COMMANDS, 1);
}

void obey() {
  uint8_t index = command & 0x0F;
  switch (command < SYSEX ? command & 0xF0 : command) {
    case PIN_VALUE: outputs::write(data[0], data[1]); break;
    case DIGITAL_BANK:
      for (uint8_t bit = 0; bit < 8; bit++) outputs::write(8 * index + bit, bitRead(number(0), bit));
      break;
    case END_SYSEX: obeySysex(); break;
    case VERSION: sendVersion(); break;
    case PIN_MODE: setMode(data[0], data[1], false); break;
    case REPORT_BANK: reportBank(index, data[0]); break;
    case REPORT_ANALOG:
      if (index < NUM_ANALOG_INPUTS) bitWrite(sampledChannels, index, data[0]);
      nextSampleUs = micros() + intervalUs;
      break;
    case RESET: restart(false, BOOT_BAUD); break;
  }
}

uint8_t dataBytesOf(uint8_t command) {
  if (command == SYSEX) return sizeof data;  // longer than any that is understood
  if (command == PIN_MODE || command == PIN_VALUE) return 2;
  if (command > SYSEX) return 0;
  return (command & 0xE0) == REPORT_ANALOG ? 1 : 2;
}

void hear(uint8_t byte) {
  if (byte == END_SYSEX && command == SYSEX && dataCount) {
    command = END_SYSEX;
  } else if (byte & 0x80 && byte != END_SYSEX) {
    if (command) note(BROKEN_COMMANDS, 1);
    command = byte;
    dataCount = 0;
  } else if (command && byte != END_SYSEX) {
    data[dataCount++] = byte;
  } else {
    command = 0;
    return note(BROKEN_COMMANDS, 1);
  }
  if (dataCount < dataBytesOf(command)) return;
  outputs::feed();
  obey();
  command = 0;
}

void serve() {
  while (Serial.available()) hear(Serial.read());
  sendNextChange();
}

void sample(uint32_t now) {
  for (nextSampleUs += intervalUs; int32_t(now - nextSampleUs) > CATCH_UP_US; nextSampleUs += intervalUs)
    note(SKIPPED_SAMPLES, 1);
  uint16_t channels = sampledChannels, values[NUM_ANALOG_INPUTS];
  for (uint8_t channel = 0; channel < NUM_ANALOG_INPUTS; channel++) {
    if (!bitRead(channels, channel)) continue;
    values[channel] = analogRead(channel);
    serve();  // a conversion takes 112 us, and pokes should not wait for several
  }
  sendStamp(now);
  for (uint8_t channel = 0; channel < NUM_ANALOG_INPUTS; channel++)
    if (bitRead(channels, channel)) send(ANALOG_VALUE | channel, values[channel]);
}

// The PC fits this board's clock to its own from these stamps, even while nothing happens.
void tick(uint32_t now) {
  lastTickUs = now;
  sendStamp(now);
  if (outputs::watchdogFired) {
    outputs::watchdogFired = false;
    note(WATCHDOG_FIRED, 1);
  }
  for (uint8_t trouble = 0; trouble < TROUBLES; trouble++) {
    if (!troubles[trouble]) continue;
    beginSysex(TROUBLE);
    send(trouble, troubles[trouble]);
    Serial.write(END_SYSEX);
    troubles[trouble] = 0;
  }
}

void setup() {
  outputs::begin();
  Serial.begin(BOOT_BAUD);
  sendVersion();
  sendName();
}

void loop() {
  serve();
  uint32_t now = micros();
  if (sampledChannels && int32_t(now - nextSampleUs) >= 0) sample(now);
  if (started && now - lastTickUs >= TICK_US) tick(now);
}
