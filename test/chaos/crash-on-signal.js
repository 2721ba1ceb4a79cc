// Preloaded into a replica. Each SIGUSR2 makes one actor throw once, just after a step, with its I/O in flight.
import { Policy } from '../../dist/src/binding/policy.js';
import { Transport } from '../../dist/src/delivery/transport.js';

let signals = 0;

process.on('SIGUSR2', () => {
  const { prototype } = signals++ % 2 === 0 ? Transport : Policy;
  const { advance } = prototype;
  prototype.advance = function () {
    prototype.advance = advance;
    advance.call(this);
    throw new Error('A crash planted by the chaos run');
  };
});
