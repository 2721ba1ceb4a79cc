type Wake = () => void;

/** Bounds how many ManagedResources a replica works on at once. Each is known by the function that wakes it. */
export class Workers {
  private readonly busy = new Set<Wake>();
  private readonly queue = new Set<Wake>();

  constructor(private readonly most: number) {}

  /** If false, `wake` is called when its turn has come. */
  take(wake: Wake): boolean {
    if (this.busy.has(wake)) return true;
    (this.busy.size < this.most ? this.busy : this.queue).add(wake);
    return this.busy.has(wake);
  }

  release(wake: Wake): void {
    this.queue.delete(wake);
    const [next] = this.queue;
    if (!this.busy.delete(wake) || next === undefined) return;
    this.queue.delete(next);
    this.busy.add(next);
    next();
  }
}
