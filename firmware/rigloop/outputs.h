// Outputs, pulses and the watchdog. Timer 1's interrupt ends pulses and keeps the watch, so a busy
// main loop cannot leave an output on.
#pragma once
#include <Arduino.h>
#include <util/atomic.h>

namespace outputs {

const uint32_t WATCHDOG_US = 500000;
const int32_t LONGEST_SLEEP_US = 20000;  // Timer 1 wraps after 32 ms
const int32_t SHORTEST_SLEEP_US = 8;
const int32_t WAKING_US = 12;  // from the timer's match to the pin's change

struct Output {
  volatile uint8_t *port;
  uint8_t mask;
  uint8_t pin;
  bool idleHigh;
  bool pulsing;
  uint32_t endUs;
};

Output all[NUM_DIGITAL_PINS];
Output *end = all;
Output *pulses[NUM_DIGITAL_PINS];
uint8_t pulseCount;
volatile bool guarded, watchdogFired;
volatile uint32_t fedUs;

// Everything down to `begin` runs with interrupts off.

inline void drive(Output *output, bool high) {
  if (high) *output->port |= output->mask;
  else *output->port &= ~output->mask;
}

// Says whether any was on.
bool idleAll() {
  bool any = false;
  for (Output *output = all; output < end; output++) {
    any |= bool(*output->port & output->mask) != output->idleHigh;
    drive(output, output->idleHigh);
    output->pulsing = false;
  }
  pulseCount = 0;
  return any;
}

void cancelPulse(Output *output) {
  if (!output->pulsing) return;
  output->pulsing = false;
  for (uint8_t i = 0; i < pulseCount; i++)
    if (pulses[i] == output) pulses[i] = pulses[--pulseCount];
}

// `from` is Timer 1's count, in half microseconds, at the moment that `us` is measured from.
void wakeIn(int32_t us, uint16_t from) {
  uint16_t ticks = constrain(us, 0, LONGEST_SLEEP_US) * 2;
  uint16_t soonest = TCNT1 - from + SHORTEST_SLEEP_US * 2;
  OCR1A = from + max(ticks, soonest);
}

ISR(TIMER1_COMPA_vect) {
  uint16_t from = TCNT1;
  uint32_t now = micros();
  int32_t sleepUs = LONGEST_SLEEP_US;
  for (uint8_t i = 0; i < pulseCount;) {
    Output *output = pulses[i];
    int32_t leftUs = output->endUs - now;
    if (leftUs <= WAKING_US) {
      drive(output, output->idleHigh);
      output->pulsing = false;
      pulses[i] = pulses[--pulseCount];
    } else {
      sleepUs = min(sleepUs, leftUs - WAKING_US);
      i++;
    }
  }
  wakeIn(sleepUs, from);
  if (guarded && now - fedUs > WATCHDOG_US && idleAll()) watchdogFired = true;
}

void begin() {
  TCCR1A = 0;
  TCCR1B = _BV(CS11);
  TIMSK1 = _BV(OCIE1A);
}

void feed() {
  uint32_t now = micros();
  ATOMIC_BLOCK(ATOMIC_RESTORESTATE) fedUs = now;
}

Output *find(uint8_t pin) {
  for (Output *output = all; output < end; output++)
    if (output->pin == pin) return output;
  return nullptr;
}

// The level is set before the pin is driven, so an active-low device sees no glitch.
void add(uint8_t pin, bool idleHigh) {
  Output *output = find(pin);
  Output made = {portOutputRegister(digitalPinToPort(pin)), digitalPinToBitMask(pin), pin, idleHigh, false, 0};
  ATOMIC_BLOCK(ATOMIC_RESTORESTATE) {
    if (output) cancelPulse(output);
    else output = end++;
    *output = made;
    drive(output, idleHigh);
  }
  pinMode(pin, OUTPUT);
}

void remove(uint8_t pin) {
  Output *output = find(pin);
  if (!output) return;
  ATOMIC_BLOCK(ATOMIC_RESTORESTATE) {
    cancelPulse(output);
    *output = *--end;
    for (uint8_t i = 0; i < pulseCount; i++)
      if (pulses[i] == end) pulses[i] = output;
  }
}

// They stay driven, at their idle levels.
void removeAll() {
  ATOMIC_BLOCK(ATOMIC_RESTORESTATE) {
    idleAll();
    end = all;
  }
}

void write(uint8_t pin, bool high) {
  Output *output = find(pin);
  if (!output) return;
  ATOMIC_BLOCK(ATOMIC_RESTORESTATE) {
    cancelPulse(output);
    drive(output, high);
  }
}

void pulse(uint8_t pin, uint32_t lengthUs) {
  Output *output = find(pin);
  if (!output) return;
  int32_t sleepUs = min(int32_t(lengthUs) - WAKING_US, LONGEST_SLEEP_US);
  ATOMIC_BLOCK(ATOMIC_RESTORESTATE) {
    drive(output, !output->idleHigh);
    uint16_t from = TCNT1;
    output->endUs = micros() + lengthUs;
    if (!output->pulsing) pulses[pulseCount++] = output;
    output->pulsing = true;
    // If the timer has already matched, its interrupt comes next and plans afresh.
    if (sleepUs < uint16_t(OCR1A - from) / 2) wakeIn(sleepUs, from);
  }
}

}  // namespace outputs
