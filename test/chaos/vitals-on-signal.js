// Preloaded into a replica. SIGHUP makes it collect its garbage, and print what is left as one line of its log.
import { writeSync } from 'node:fs';
import { Session } from 'node:inspector/promises';

/** Runs by its text, with every reachable object as `this`. `keys` has one key for each name that a soak has made. */
function census() {
  const timer = globalThis.setTimeout(() => undefined);
  globalThis.clearTimeout(timer);
  const found = { entries: 0, timers: 0, keys: {} };
  for (const object of this) {
    try {
      if (object instanceof timer.constructor && object._destroyed === false) found.timers++;
      if (!(object instanceof Map || object instanceof Set)) continue;
      for (const key of object.keys()) {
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

process.on('SIGHUP', async () => {
  const session = new Session();
  session.connect();
  const { result: prototype } = await session.post('Runtime.evaluate', { expression: 'Object.prototype' });
  // One query for all: each collects garbage and walks the heap, and the replica stands still meanwhile.
  const { objects } = await session.post('Runtime.queryObjects', { prototypeObjectId: prototype.objectId });
  const { rss, heapUsed } = process.memoryUsage();
  const call = { objectId: objects.objectId, functionDeclaration: String(census), returnByValue: true };
  const { result } = await session.post('Runtime.callFunctionOn', call);
  session.disconnect();
  writeSync(process.stderr.fd, `VITALS ${JSON.stringify({ rss, heapUsed, ...result.value })}\n`);
});
