import type { Io } from '../runtime/behaviour.js';
import { Task } from '../runtime/task.js';
import { obtain } from '../util/collections.js';
import type { Confirmed } from './verifier.js';

/** After its reads a question is `confirmed` until it is revoked, or `refused` until a backoff ends. */
interface Confirmation<Key, Question, Answer> {
  readonly key: Key;
  readonly question: Question;
  state: 'queued' | 'reading' | 'confirmed' | 'refused';
  answer?: Answer | undefined;
}

interface ConfirmationOptions<Question, Answer> {
  readonly batchSize?: number;
  /** Answers the questions, in their order, from consistent reads. Its `error` says why some could not be answered. */
  read(questions: readonly Question[]): Promise<Confirmed<readonly Answer[]>>;
  /** Whether an answer confirms its question. By default only `true` does. */
  confirms?(answer: Answer, question: Question): boolean;
  /** Called when the question's reads have ended, even if it was revoked meanwhile, and when its backoff has. */
  onChange?(question: Question): void;
}

interface Queue<Entry> {
  readonly task: Task;
  readonly waiting: Set<Entry>;
  /** The batch whose `read` was rejected, while the task backs off. */
  readonly failed: Entry[];
}

/**
 * Questions that the caches may not answer. They are read in batches, oldest first, and each answer is kept until it is
 * revoked. A question that is refused, or that could not be answered, is forgotten after a backoff, so that its owner
 * asks again if it still needs to know.
 *
 * An answer whose reads began before a revocation is void. The owner revokes when it learns of a write that it had not
 * seen, and reads that were under way may have been served just before that write.
 */
export class Confirmations<Key, Question = Key, Answer = boolean> {
  private readonly entries = new Map<Key, Confirmation<Key, Question, Answer>>();
  private readonly queues = new Map<string, Queue<Confirmation<Key, Question, Answer>>>();
  private readonly refused: Confirmation<Key, Question, Answer>[] = [];
  private readonly backoff: Task;

  constructor(
    private readonly io: Io,
    private readonly options: ConfirmationOptions<Question, Answer>,
  ) {
    this.backoff = new Task(io, () => this.release(this.refused));
  }

  /** No question is queued, being read, or waiting out a backoff. */
  get idle(): boolean {
    return this.canStart && this.backoff.free && [...this.queues.values()].every(({ waiting }) => waiting.size === 0);
  }

  /** Whether `reconcile` would read a new question at once. */
  get canStart(): boolean {
    return [...this.queues.values()].every(({ task }) => task.free);
  }

  get error(): string | undefined {
    return this.backoff.error ?? [...this.queues.values()].find(({ task }) => task.error !== undefined)?.task.error;
  }

  get(key: Key): Readonly<Confirmation<Key, Question, Answer>> | undefined {
    return this.entries.get(key);
  }

  isConfirmed(key: Key): boolean {
    return this.entries.get(key)?.state === 'confirmed';
  }

  /**
   * Queues the question, unless its key has one already. Each queue reads one batch at a time and waits for no other.
   * A key that is put in several is read by the first that reaches it.
   */
  ask(key: Key, question: Question, queue = ''): void {
    const entry = obtain(this.entries, key, () => ({ key, question, state: 'queued' as const }));
    if (entry.state !== 'queued') return;
    obtain(this.queues, queue, () => {
      const failed: Confirmation<Key, Question, Answer>[] = [];
      return { task: new Task(this.io, () => this.release(failed)), waiting: new Set<typeof entry>(), failed };
    }).waiting.add(entry);
  }

  /** Forgets the question, whatever its state. */
  revoke(key: Key): void {
    const entry = this.entries.get(key);
    if (entry) this.dequeue(entry);
    this.entries.delete(key);
  }

  /** Voids every answer that confirms or is being read. Queued and refused questions stay as they are. */
  revokeAll(): void {
    for (const { key, state } of this.entries.values()) {
      if (state === 'confirmed' || state === 'reading') this.entries.delete(key);
    }
  }

  /** Forgets the error and shortens the next backoff. Call it once nothing is left to confirm. */
  recover(): void {
    this.backoff.reset();
  }

  reconcile(): void {
    for (const { task, waiting, failed } of this.queues.values()) {
      if (!task.free || waiting.size === 0) continue;
      const batch: Confirmation<Key, Question, Answer>[] = [];
      for (const entry of waiting) {
        this.dequeue(entry);
        entry.state = 'reading';
        if (batch.push(entry) === this.options.batchSize) break;
      }
      task.run(
        this.options.read(batch.map(({ question }) => question)),
        (answers) => this.record(batch, answers),
        () => batch.forEach((entry) => failed.push(Object.assign(entry, { state: 'refused' }))),
      );
    }
  }

  private record(batch: Confirmation<Key, Question, Answer>[], { result, error }: Confirmed<readonly Answer[]>): void {
    batch.forEach((entry, index) => {
      const answer = (entry.answer = result[index]);
      const confirms = answer !== undefined && (this.options.confirms?.(answer, entry.question) ?? answer === true);
      entry.state = confirms ? 'confirmed' : 'refused';
      if (!confirms) this.refused.push(entry);
      this.options.onChange?.(entry.question);
    });
    if (this.refused.length > 0 && this.backoff.free) this.backoff.backOff(error);
  }

  private release(refused: Confirmation<Key, Question, Answer>[]): void {
    for (const entry of refused.splice(0)) {
      if (this.entries.get(entry.key) === entry) this.entries.delete(entry.key);
      this.options.onChange?.(entry.question);
    }
  }

  private dequeue(entry: Confirmation<Key, Question, Answer>): void {
    for (const { waiting } of this.queues.values()) waiting.delete(entry);
  }
}
