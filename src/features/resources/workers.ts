/** Bounds how many ManagedResources a replica works on at once. They are served first come, first served. */
export class Workers {
  private readonly busy = new Set<string>();
  private readonly queue = new Set<string>();

  constructor(
    private readonly max: number,
    private readonly onAcquired: (name: string) => void,
  ) {}

  /** If false, the name is queued, and `onAcquired` is called once it has a worker. */
  acquire(name: string): boolean {
    if (!this.busy.has(name)) (this.busy.size < this.max ? this.busy : this.queue).add(name);
    return this.busy.has(name);
  }

  release(name: string): void {
    this.queue.delete(name);
    const [next] = this.queue;
    if (!this.busy.delete(name) || next === undefined) return;
    this.queue.delete(next);
    this.busy.add(next);
    this.onAcquired(next);
  }
}
