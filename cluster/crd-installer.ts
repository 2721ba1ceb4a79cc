import { typeKey } from '../src/api/identity.js';
import type { AnyCache } from '../src/cache/cache.js';
import { ensureCrds } from '../src/kube/crds.js';
import { messageOf } from '../src/kube/errors.js';
import { ownCrds, type Connections } from './connect.js';

/** Installs one of Bindery's CRDs again when it has been deleted. Each failed list asks anew, so it needs no retry. */
export class CrdInstaller {
  private readonly running = new Set<string>();
  private readonly problems = new Map<string, string | undefined>();

  constructor(private readonly connections: Connections) {}

  /** Does nothing for a type that Bindery would not have installed at its start. */
  restore({ client, type }: AnyCache['source']): void {
    const name = typeKey(type);
    const isOwn = ownCrds(this.connections).some(
      (group) => group.client === client && group.types.map(typeKey).includes(name),
    );
    if (!isOwn || this.running.has(name)) return;
    this.running.add(name);
    void ensureCrds(client, [name])
      .catch((error: unknown) => [messageOf(error)])
      .then(([problem]) => {
        const { log } = this.connections;
        this.running.delete(name);
        if (problem === undefined) log.warn(`The CRD ${name} was missing, and is installed again`);
        else if (problem !== this.problems.get(name) && !client.closed.aborted) log.warn(problem);
        this.problems.set(name, problem);
      });
  }
}
