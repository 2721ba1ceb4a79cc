import { SpecReporter, type Remarks } from '../../controllers/spec-reporter.js';
import type { Workplace } from '../../hub/workplace.js';
import { storable } from '../../util/text.js';
import type { StoredCollector } from './collector-cache.js';

/** Keeps one StatusCollector's status true. */
export class CollectorReporter extends SpecReporter<StoredCollector> {
  constructor(private readonly deps: Workplace) {
    super(deps, deps.hub.collectors);
  }

  protected remarksOn({ key }: StoredCollector): Remarks {
    return { errors: (this.deps.hub.collectors.collector(key)?.errors ?? []).map((error) => storable(error)) };
  }
}
