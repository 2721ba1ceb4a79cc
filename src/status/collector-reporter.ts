import { isDeepStrictEqual } from 'node:util';
import { COLLECTORS } from '../api/well-known.js';
import type { Workplace } from '../hub/workplace.js';
import { writeThrough } from '../hub/write.js';
import type { Behaviour } from '../runtime/behaviour.js';
import { Lane } from '../runtime/lane.js';
import { storable } from '../runtime/text.js';

/** Keeps one StatusCollector's status true. Its news says nothing: any post makes it look again. */
export class CollectorReporter implements Behaviour<object> {
  private readonly lane: Lane;

  constructor(private readonly at: Workplace) {
    this.lane = new Lane(at.io);
  }

  receive(): void {
    // Every turn compares the cache afresh.
  }

  advance(): void {
    const { hub, name, io } = this.at;
    const stored = hub.collectors.items.get(name);
    if (stored === undefined || !this.lane.free) return;
    const errors = this.errors();
    const status = { observedGeneration: stored.generation, errors: errors.length > 0 ? errors : null };
    if (isDeepStrictEqual(status, { errors: null, ...stored.status })) return;
    const patch = { metadata: { resourceVersion: stored.resourceVersion }, status };
    const write = hub.wds.mergePatch(COLLECTORS, { name }, patch, 'status');
    this.lane.run(writeThrough(hub.collectors, { name }, stored, write), (written) => {
      // The server pruned or undid it. Trying again at once would spin.
      if (written?.metadata.resourceVersion === stored.resourceVersion) this.lane.backOff();
      else io.note('Wrote its status');
    });
  }

  inspect(): ReturnType<Behaviour<object>['inspect']> {
    const problems = [...this.errors(), ...(this.lane.error === undefined ? [] : [this.lane.error])];
    return { phase: problems.length > 0 ? 'failing' : this.lane.running ? 'writing' : 'idle', state: { problems } };
  }

  private errors(): string[] {
    return (this.at.hub.collectors.collector(this.at.name)?.errors ?? []).map((error) => storable(error));
  }
}
