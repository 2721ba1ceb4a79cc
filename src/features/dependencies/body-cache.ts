import type { KubeObject } from '../../api/object.js';
import { messageOf } from '../../kube/errors.js';
import type { Gap } from '../../model/dependencies.js';
import type { ObjectInfo } from '../../model/object-info.js';
import { prepare, type Manifest } from '../../model/work/manifest.js';
import type { Changed, Io, Send } from '../../runtime/behaviour.js';
import { Confirmations } from '../../verify/confirmations.js';
import { FEW } from '../../verify/live-reads.js';
import type { Manager } from '../feature.js';

const READING: Gap = { verdict: 'unknown', message: 'it is being read' };

/**
 * The bodies of the objects that references are read from, each for as long as the caches hold that version. A watch
 * brings most of them. A list brings only metadata, so those objects are read when they are first asked for.
 */
export class BodyCache {
  private readonly bodies = new WeakMap<ObjectInfo, Manifest | Gap>();
  private readonly wanted = new Set<ObjectInfo>();
  /** There is no actor until some policy follows references. */
  private send: Send<Changed> | undefined;

  /** `onChange` hears of each namespace in which `get` answers differently after a read. */
  constructor(
    private readonly manager: Pick<Manager, 'caches' | 'services' | 'addActor'>,
    private readonly onChange: (namespace: string) => void,
  ) {
    // No actor can be added once the session has ended.
    manager.caches.on('close', () => (this.send = () => undefined));
  }

  get(object: ObjectInfo): Manifest | Gap {
    const known = this.bodies.get(object);
    if (known) return known;
    this.wanted.add(object);
    this.send ??= this.start();
    this.send({ type: 'changed' });
    return READING;
  }

  /** As `get`, but it starts no read. */
  peek(object: ObjectInfo): Manifest | undefined {
    const known = this.bodies.get(object);
    return known && 'verdict' in known ? undefined : known;
  }

  set(object: ObjectInfo, whole: KubeObject): Manifest {
    const manifest = prepare(whole);
    this.bodies.set(object, manifest);
    this.wanted.delete(object);
    return manifest;
  }

  private start(): Send<Changed> {
    const { wanted, manager } = this;
    return manager.addActor<Changed>('wds', {
      kind: 'references',
      create: ({ io }) => {
        const reads = this.reads(io);
        return {
          reconcile: () => {
            for (const object of wanted) {
              if (manager.caches.object(object) === object) reads.ask(object, object);
              else wanted.delete(object);
            }
            if (wanted.size === 0) reads.recover();
            reads.reconcile();
          },
          inspect: () => ({ phase: wanted.size > 0 ? 'reading' : 'idle', state: { unread: wanted.size } }),
        };
      },
    });
  }

  private reads(io: Io): Confirmations<ObjectInfo> {
    const reads: Confirmations<ObjectInfo> = new Confirmations(io, {
      read: async (objects) => {
        const errors = await Promise.all(objects.map((object) => this.read(object, objects.length > FEW)));
        for (const namespace of new Set(objects.map((object) => object.namespace))) this.onChange(namespace);
        return { result: objects.map((object) => !this.wanted.has(object)), error: errors.find(Boolean) };
      },
      onChange: (object) => reads.isConfirmed(object) && reads.revoke(object),
    });
    return reads;
  }

  /** Resolves to why it could not be read. Any other version is left to the watch, whose event is on its way. */
  private async read(object: ObjectInfo, bulk: boolean): Promise<string | undefined> {
    const { caches, services } = this.manager;
    try {
      const found = await services.verifier.wds.getWorkload(object, caches.catalog, { bulk });
      if (found?.metadata.resourceVersion === object.resourceVersion) this.set(object, found);
      return undefined;
    } catch (error) {
      const message = messageOf(error).replace(/\.$/, '');
      this.bodies.set(object, { verdict: 'broken', message });
      return message;
    }
  }
}
