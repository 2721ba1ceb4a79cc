// Preloaded into a replica. SIGHUP makes it collect its garbage, and print what is left as one line of its log.
import { writeSync } from 'node:fs';
import { Session } from 'node:inspector/promises';

const TIMEOUT = '((timer) => (clearTimeout(timer), timer.constructor))(setTimeout(() => {}))';

/** Of Maps or Sets: how many entries they have, and one key for each name that a soak has made. */
function contents(collections) {
  const found = { entries: 0, keys: {} };
  for (const collection of collections) {
    try {
      for (const key of collection.keys()) {
        found.entries++;
        const serial = typeof key === 'string' && /-n(\d+)\b/.exec(key)?.[1];
        if (serial) found.keys[serial] = key;
      }
    } catch {
      // It is the prototype of a subclass.
    }
  }
  return found;
}

/** Calls a function, by its text, on every reachable instance of a class. The query collects garbage first. */
async function overInstances(session, constructor, measure) {
  const { result: prototype } = await session.post('Runtime.evaluate', { expression: `${constructor}.prototype` });
  const { objects } = await session.post('Runtime.queryObjects', { prototypeObjectId: prototype.objectId });
  const { result } = await session.post('Runtime.callFunctionOn', {
    objectId: objects.objectId,
    functionDeclaration: `function () { return (${measure})(this); }`,
    returnByValue: true,
  });
  return result.value;
}

process.on('SIGHUP', async () => {
  const session = new Session();
  session.connect();
  const maps = await overInstances(session, 'Map', contents);
  const sets = await overInstances(session, 'Set', contents);
  const timers = await overInstances(session, TIMEOUT, (all) => all.filter((each) => each._destroyed === false).length);
  const { rss, heapUsed } = process.memoryUsage();
  session.disconnect();
  const vitals = { rss, heapUsed, entries: maps.entries + sets.entries, timers, keys: { ...maps.keys, ...sets.keys } };
  writeSync(process.stderr.fd, `VITALS ${JSON.stringify(vitals)}\n`);
});
