// Runs a compiled sketch under simavr, no faster than real time, with its UART on a pty.
//     simavr_board CHIP IMAGE.elf PTY_MASTER_FD
// Standard input:   pin PORT BIT LEVEL AT_US   (in order of time)  |  adc CHANNEL MILLIVOLTS
// Standard output:  clock US (micros() began)  |  now US  |  in US PORT BIT LEVEL
//                   port US PORT DIRECTIONS LEVELS  |  baud US BAUD
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include <avr_adc.h>
#include <avr_ioport.h>
#include <avr_uart.h>
#include <sim_avr.h>
#include <sim_elf.h>

enum { PLANNED = 1 << 16, SLICE_US = 250, TCCR0B = 0x45, UCSR0A = 0xC0, UBRR0L = 0xC4 };

static avr_t *avr;
static int link_fd, uart_full;
static struct { char port; int bit, level; avr_cycle_count_t cycle; } plan[PLANNED];
static unsigned planned, done;
static struct { char name; int directions, levels, held, held_high; } ports[12];

static double now_us(void) { return avr->cycle / 16.0; }

static double wall_us(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1e6 + now.tv_nsec / 1e3;
}

static avr_irq_t *uart(int which) { return avr_io_getirq(avr, AVR_IOCTL_UART_GETIRQ('0'), which); }

static void on_byte(avr_irq_t *irq, uint32_t value, void *unused) {
  uint8_t byte = value;
  if (write(link_fd, &byte, 1) < 0) return;  // nobody is listening
}

static void on_flow(avr_irq_t *irq, uint32_t value, void *full) { uart_full = full != NULL; }

static void on_port(avr_irq_t *irq, uint32_t value, void *index) {
  typeof(*ports) *port = ports + (long)index;
  *(irq->irq == IOPORT_IRQ_DIRECTION_ALL ? &port->directions : &port->levels) = value;
  printf("port %.3f %c %d %d\n", now_us(), port->name, port->directions, port->levels);
}

static void drive(char name, int bit, int level) {
  typeof(*ports) *port = ports + (name - 'A');
  port->held |= 1 << bit;
  port->held_high = (port->held_high & ~(1 << bit)) | level << bit;
  // Or else simavr lets the pull-up win again whenever the sketch writes to the port.
  avr_ioport_external_t external = {.name = name, .mask = port->held, .value = port->held_high};
  avr_ioctl(avr, AVR_IOCTL_IOPORT_SET_EXTERNAL(name), &external);
  avr_raise_irq(avr_io_getirq(avr, AVR_IOCTL_IOPORT_GETIRQ(name), bit), level);
  printf("in %.3f %c %d %d\n", now_us(), name, bit, level);
}

static void take_orders(void) {
  static char line[80];
  static size_t length;
  int letter, channel, millivolts;
  double at_us;
  while ((letter = getchar()) != EOF) {
    if (letter != '\n' && length < sizeof line - 1) {
      line[length++] = letter;
      continue;
    }
    line[length] = 0;
    length = 0;
    typeof(*plan) *next = plan + planned % PLANNED;
    if (sscanf(line, "pin %c %d %d %lf", &next->port, &next->bit, &next->level, &at_us) == 4) {
      next->cycle = at_us * 16;
      planned++;
    } else if (sscanf(line, "adc %d %d", &channel, &millivolts) == 2) {
      avr_raise_irq(avr_io_getirq(avr, AVR_IOCTL_ADC_GETIRQ, channel), millivolts);
    }
  }
  if (feof(stdin)) exit(0);
  clearerr(stdin);
}

static void run_slice(void) {
  static int clock_runs, divisor = -1;
  for (avr_cycle_count_t end = avr->cycle + SLICE_US * 16; avr->cycle < end;) {
    for (; done < planned && plan[done % PLANNED].cycle <= avr->cycle; done++)
      drive(plan[done % PLANNED].port, plan[done % PLANNED].bit, plan[done % PLANNED].level);
    if (avr_run(avr) == cpu_Crashed) exit(1);
    if (!clock_runs && (clock_runs = avr->data[TCCR0B])) printf("clock %.3f\n", now_us());
  }
  if (divisor != avr->data[UBRR0L]) {
    divisor = avr->data[UBRR0L];
    printf("baud %.3f %d\n", now_us(), (avr->data[UCSR0A] & 2 ? 2000000 : 1000000) / (divisor + 1));
  }
}

int main(int argc, char **argv) {
  static elf_firmware_t image;
  if (argc != 4 || elf_read_firmware(argv[2], &image) || !(avr = avr_make_mcu_by_name(argv[1]))) return 2;
  link_fd = atoi(argv[3]);
  fcntl(0, F_SETFL, O_NONBLOCK);
  avr_init(avr);
  image.frequency = 16000000;
  avr_load_firmware(avr, &image);
  avr->vcc = avr->avcc = avr->aref = 5000;
  uint32_t no_echo_or_sleep = 0;
  avr_ioctl(avr, AVR_IOCTL_UART_SET_FLAGS('0'), &no_echo_or_sleep);
  avr_irq_register_notify(uart(UART_IRQ_OUTPUT), on_byte, NULL);
  avr_irq_register_notify(uart(UART_IRQ_OUT_XON), on_flow, NULL);
  avr_irq_register_notify(uart(UART_IRQ_OUT_XOFF), on_flow, avr);
  for (long index = 0; index < 12; index++) {
    uint32_t port = AVR_IOCTL_IOPORT_GETIRQ(ports[index].name = 'A' + index);
    if (!avr_io_getirq(avr, port, 0)) continue;
    avr_irq_register_notify(avr_io_getirq(avr, port, IOPORT_IRQ_DIRECTION_ALL), on_port, (void *)index);
    avr_irq_register_notify(avr_io_getirq(avr, port, IOPORT_IRQ_REG_PORT), on_port, (void *)index);
  }
  double began_us = wall_us();
  for (unsigned slice = 0;; slice++) {
    uint8_t byte;
    while (!uart_full && read(link_fd, &byte, 1) == 1) avr_raise_irq(uart(UART_IRQ_INPUT), byte);
    take_orders();
    run_slice();
    if (slice % 20 == 0) printf("now %.3f\n", now_us());
    fflush(stdout);
    double ahead_us = now_us() - (wall_us() - began_us);
    if (ahead_us > 0) usleep(ahead_us);
    else if (ahead_us < -50000) began_us -= ahead_us + 50000;  // never sprint for long after a stall
  }
}
