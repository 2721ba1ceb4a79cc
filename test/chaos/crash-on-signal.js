// Preloaded into a replica. Each signal makes one actor throw once, just after a step, with its I/O in flight.
import { pathToFileURL } from 'node:url';

// The replica may be of another build, and the classes must be the ones that it runs.
const load = (path) => import(new URL(`../src/${path}`, pathToFileURL(process.argv[1])).href);

/** Builds of format version 1 keep the class in another file, and call its step `advance`. */
async function controllerOf(kind, earlierPath) {
  const module = await load(`controllers/${kind}/controller.js`).catch(() => load(earlierPath));
  const { prototype } = Object.values(module).find((each) => each.prototype?.inspect);
  return { prototype, step: 'reconcile' in prototype ? 'reconcile' : 'advance' };
}

const Policy = await controllerOf('policy', 'binding/policy.js');
const Transport = await controllerOf('transport', 'delivery/transport.js');
const Member = await controllerOf('member', 'member/member.js');

let signals = 0;

function plant({ prototype, step }, message) {
  const original = prototype[step];
  prototype[step] = function () {
    prototype[step] = original;
    original.call(this);
    throw new Error(message);
  };
}

process.on('SIGUSR2', () => plant(signals++ % 2 === 0 ? Transport : Policy, 'A crash planted by the chaos run'));
process.on('SIGALRM', () => plant(Member, 'A member crash planted by the chaos run'));
