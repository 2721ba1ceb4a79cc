// Preloaded into a replica. Each signal makes one actor throw once, just after a step, with its I/O in flight.
import { pathToFileURL } from 'node:url';

// The replica may be of another build, and the classes must be the ones that it runs.
const load = (path) => import(new URL(`../src/${path}`, pathToFileURL(process.argv[1])).href);
const { Policy } = await load('binding/policy.js');
const { Transport } = await load('delivery/transport.js');
const { Member } = await load('member/member.js');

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
