// Digital inputs. A change is stamped in its interrupt and queued for the main loop to send.
#pragma once
#include <Arduino.h>
#include <util/atomic.h>

namespace inputs {

const uint8_t QUEUE = 64;  // a power of two
const uint8_t BANKS = (NUM_DIGITAL_PINS + 7) / 8;

// One of the chip's ports, which do not line up with Firmata's banks of eight pins.
struct Port {
  volatile uint8_t *levels;
  uint8_t watched;
  uint8_t seen;
};

struct Change {
  uint32_t us;
  Port *port;
  uint8_t levels;
};

struct Input {
  Port *port;
  uint8_t mask;
  uint8_t pin;
};

Port ports[12];
Port *portsEnd = ports;
Input all[NUM_DIGITAL_PINS];
uint8_t count;
uint8_t banks[BANKS];  // the levels as of the last change taken
Change queue[QUEUE];
volatile uint8_t added, taken;
volatile bool overflowed;
bool needsPolling;  // most pins of a Mega have no interrupt

inline void scan() {
  for (Port *port = ports; port < portsEnd; port++) {
    uint8_t levels = *port->levels & port->watched;
    if (levels == port->seen) continue;
    if (uint8_t(added - taken) == QUEUE) {
      // A chattering pin must not starve the pulses and the link: stop listening for a while.
      PCICR = 0;
      overflowed = true;
      return;
    }
    port->seen = levels;
    queue[added % QUEUE] = {micros(), port, levels};
    added++;
  }
}

ISR(PCINT0_vect) { scan(); }
ISR(PCINT1_vect, ISR_ALIASOF(PCINT0_vect));
ISR(PCINT2_vect, ISR_ALIASOF(PCINT0_vect));

// Says whether changes were missed since the last call.
bool listen() {
  bool resumed = overflowed && added == taken;
  if (resumed || (needsPolling && !overflowed)) {
    ATOMIC_BLOCK(ATOMIC_RESTORESTATE) {
      overflowed = false;
      PCICR = _BV(PCIE0) | _BV(PCIE1) | _BV(PCIE2);
      scan();
    }
  }
  return resumed;
}

// Applies the oldest change to `banks`, and gives its time.
bool take(uint32_t &us) {
  if (added == taken) return false;
  Change change;
  ATOMIC_BLOCK(ATOMIC_RESTORESTATE) change = queue[taken++ % QUEUE];
  us = change.us;
  for (Input *input = all; input < all + count; input++)
    if (input->port == change.port) bitWrite(banks[input->pin / 8], input->pin % 8, change.levels & input->mask);
  return true;
}

void remove(uint8_t pin) {
  for (Input *input = all; input < all + count; input++) {
    if (input->pin != pin) continue;
    if (digitalPinToPCICR(pin)) *digitalPinToPCMSK(pin) &= ~_BV(digitalPinToPCMSKbit(pin));
    input->port->watched &= ~input->mask;
    bitClear(banks[pin / 8], pin % 8);
    *input = all[--count];
  }
}

void add(uint8_t pin, bool pullUp) {
  remove(pin);
  pinMode(pin, pullUp ? INPUT_PULLUP : INPUT);
  delayMicroseconds(200);  // for the pull-up to charge a long cable
  volatile uint8_t *levels = portInputRegister(digitalPinToPort(pin));
  uint8_t mask = digitalPinToBitMask(pin);
  Port *port = ports;
  while (port < portsEnd && port->levels != levels) port++;
  all[count++] = {port, mask, pin};
  if (digitalPinToPCICR(pin)) *digitalPinToPCMSK(pin) |= _BV(digitalPinToPCMSKbit(pin));
  else needsPolling = true;
  ATOMIC_BLOCK(ATOMIC_RESTORESTATE) {
    if (port == portsEnd) *portsEnd++ = {levels, 0, 0};
    port->watched |= mask;
    port->seen &= ~mask;  // so that `scan` queues the first level, if it is high
    PCICR = _BV(PCIE0) | _BV(PCIE1) | _BV(PCIE2);
    scan();
  }
}

void removeAll() {
  while (count) remove(all[0].pin);
  ATOMIC_BLOCK(ATOMIC_RESTORESTATE) {
    portsEnd = ports;
    taken = added;
    overflowed = needsPolling = false;
  }
}

}  // namespace inputs
