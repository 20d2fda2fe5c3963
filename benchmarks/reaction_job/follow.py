"""pyControl's benchmark as a rigloop task."""

from rigloop import DigitalIn, DigitalOut, Task, state, when


class Follow(Task):
    wave: DigitalIn
    copy: DigitalOut
    blip: DigitalOut

    @state
    def low(self):
        return when(self.wave.onset, self.high)

    @state
    def high(self):
        self.copy.hold()
        self.blip.pulse(0.01)
        return when(self.wave.offset, self.low)
