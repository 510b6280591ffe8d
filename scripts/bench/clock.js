// Virtual time, for work that waits only on promises and on this clock.
class Clock {
  now = 0;
  #timers = [];

  sleep(ms) {
    const at = this.now + ms;
    const place = this.#timers.findLastIndex((timer) => timer.at > at) + 1;
    return new Promise((wake) => this.#timers.splice(place, 0, { at, wake }));
  }

  /** Fires timers in order. `observe(ms)` sees each settled state, and how long it will last. */
  async run(observe) {
    for (;;) {
      // The queue is woken through the event loop.
      await new Promise(setImmediate);
      await new Promise(setImmediate);
      if (this.#timers.length === 0) return;
      await observe(this.#timers.at(-1).at - this.now);
      const timer = this.#timers.pop();
      this.now = timer.at;
      timer.wake();
    }
  }
}

module.exports = { Clock };
