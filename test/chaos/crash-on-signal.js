// Preloaded into a replica. Each signal makes one actor throw once, just after a step, with its I/O in flight.
import { Policy } from '../../dist/src/binding/policy.js';
import { Transport } from '../../dist/src/delivery/transport.js';
import { Member } from '../../dist/src/member/member.js';

let signals = 0;

function plant({ prototype }, message) {
  const { advance } = prototype;
  prototype.advance = function () {
    prototype.advance = advance;
    advance.call(this);
    throw new Error(message);
  };
}

process.on('SIGUSR2', () => plant(signals++ % 2 === 0 ? Transport : Policy, 'A crash planted by the chaos run'));
process.on('SIGALRM', () => plant(Member, 'A member crash planted by the chaos run'));
