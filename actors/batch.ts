import type { WakeKey } from '../src/model/wake-keys.js';
import type { ActorKind, Message } from '../src/runtime/behaviour.js';

/** The messages and wake keys that an actor has yet to read. They travel through nact as one batch. */
export class Batch<M extends Message> {
  readonly messages = new Map<string, M>();
  readonly wakeKeys = new Set<WakeKey>();

  constructor(private readonly kind: Pick<ActorKind<M>, 'merge'>) {}

  add(message: M): void {
    const id = message.key === undefined ? message.type : `${message.type} ${message.key}`;
    const earlier = this.messages.get(id);
    this.messages.set(id, (earlier && this.kind.merge?.(earlier, message)) ?? message);
  }
}
