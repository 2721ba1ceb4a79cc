// Preloaded into a replica. SIGHUP makes it collect its garbage, and print what is left as one line of its log.
import { writeSync } from 'node:fs';
import { Session } from 'node:inspector/promises';

const SIZES =
  'function () { return this.reduce((sum, each) => { try { return sum + each.size } catch { return sum } }, 0) }';
const PENDING = 'function () { return this.filter((timer) => timer._destroyed === false).length }';
const TIMEOUT = '((timer) => (clearTimeout(timer), timer.constructor))(setTimeout(() => {}))';

/** Calls a function on the array of every reachable instance of a class. The query collects garbage first. */
async function overInstances(session, constructor, functionDeclaration) {
  const { result: prototype } = await session.post('Runtime.evaluate', { expression: `${constructor}.prototype` });
  const { objects } = await session.post('Runtime.queryObjects', { prototypeObjectId: prototype.objectId });
  const { result } = await session.post('Runtime.callFunctionOn', { objectId: objects.objectId, functionDeclaration });
  return result.value;
}

process.on('SIGHUP', async () => {
  const session = new Session();
  session.connect();
  const entries = (await overInstances(session, 'Map', SIZES)) + (await overInstances(session, 'Set', SIZES));
  const timers = await overInstances(session, TIMEOUT, PENDING);
  const { rss, heapUsed } = process.memoryUsage();
  session.disconnect();
  writeSync(process.stderr.fd, `VITALS ${JSON.stringify({ rss, heapUsed, entries, timers })}\n`);
});
