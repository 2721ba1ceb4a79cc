import { typeKey } from '../../api/identity.js';
import type { CacheReader } from '../../cache/caches.js';
import { unservedWarnings, type Transform } from '../../cache/transform-cache.js';
import type { ActorContext } from '../../runtime/behaviour.js';
import { quote, someOf } from '../../util/text.js';
import { SpecReporter, type Remarks } from '../spec-reporter.js';

const MAX_ERRORS = 20;

/** Keeps one CustomTransform's status true. */
export class TransformReporter extends SpecReporter<Transform> {
  constructor(private readonly deps: ActorContext & { readonly caches: CacheReader<'transforms' | 'catalog'> }) {
    super(deps, deps.caches.transforms);
  }

  protected remarksOn({ key, target, errors }: Transform): Remarks {
    const { transforms, catalog } = this.deps.caches;
    const others = transforms.namesFor(target).filter((name) => name !== key);
    const type = quote(typeKey(target));
    const shared = `Other CustomTransforms name ${type} too (${someOf(others)}); the removals of all of them apply.`;
    const warnings = [...(others.length > 0 ? [shared] : []), ...unservedWarnings(target, catalog)];
    return { errors: errors.slice(0, MAX_ERRORS), warnings };
  }
}
