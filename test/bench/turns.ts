import type { Contender } from './contender.js';
import type { Estate } from './estate.js';
import { KubeStellar } from './peers/kubestellar.js';
import type { Cost } from './report.js';
import type { Run } from './usage.js';

export interface Turn<T> {
  who: string;
  result: T;
}

/**
 * Lets each contender that is given have the estate alone, since two would fight over its Bindings. A floor carries on
 * from Bindery's Bindings and works; KubeStellar makes its own. The result is checked before and after each turn.
 */
export async function inTurn<T>(
  estate: Estate,
  contenders: (Contender | undefined)[],
  measure: (who: Contender) => Promise<T>,
): Promise<(Turn<T> | undefined)[]> {
  const turns: (Turn<T> | undefined)[] = [];
  for (const who of contenders) {
    if (who instanceof KubeStellar) await estate.clear();
    turns.push(
      await who?.running(async () => {
        await estate.settled(who);
        const result = await estate.observing(() => measure(who));
        await estate.settled(who);
        return { who: who.name, result };
      }),
    );
  }
  return turns;
}

export const timesOf = (runs: Run[] | undefined) => runs?.map(({ ms }) => ms);

export function costsOf(what: string, turns: (Turn<Run[]> | undefined)[]): Cost[] {
  return turns.flatMap((turn) => (turn ? [{ what, who: turn.who, runs: turn.result }] : []));
}
