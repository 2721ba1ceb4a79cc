import { EVERY_SHARD, type Registry, type Roster, type Tenant } from './registry.js';

/** The registry of a replica that runs alone. It owns every shard. */
export class LocalRegistry implements Registry {
  readonly trouble = undefined;
  private tenant: Tenant | undefined;
  private readonly tenure = {
    epoch: Date.now(),
    since: performance.now(),
    // There is nobody to yield to, and a stamp from a clock that ran ahead must not stay the highest.
    meet(epoch: number): boolean {
      if (epoch > this.epoch) this.epoch = Math.max(epoch + 1, Date.now());
      return false;
    },
  };

  constructor(readonly id: string) {}

  get joined(): boolean {
    return this.tenant !== undefined;
  }

  get roster(): Roster {
    const holder = this.joined ? { replica: this.id, epoch: this.tenure.epoch } : undefined;
    return { replicas: this.joined ? [this.id] : [], holders: EVERY_SHARD.map(() => holder) };
  }

  join(tenant: Tenant): Promise<void> {
    this.tenant = tenant;
    tenant.gained(new Map(EVERY_SHARD.map((shard) => [shard, this.tenure])));
    return Promise.resolve();
  }

  call(replica: string, request: unknown): Promise<unknown> {
    return new Promise((resolve) => {
      if (replica !== this.id || this.tenant === undefined) throw new Error('it is not a live replica');
      resolve(this.tenant.answer(request));
    });
  }

  async leave(): Promise<void> {
    const { tenant } = this;
    this.tenant = undefined;
    await tenant?.lost(EVERY_SHARD);
  }
}
