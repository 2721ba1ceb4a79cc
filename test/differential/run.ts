import { describeHistory, historyOf } from './history.js';
import { Mismatch, Player } from './player.js';
import { Rig, type Lane } from './rig.js';

const MOST_LINES = 8;

export interface Options {
  seed: number;
  /** The numbers of the histories to play. */
  histories: readonly number[];
  lanes: number;
  /** How long a member may stay wrong with nothing happening. */
  patienceMs: number;
}

export interface Outcome {
  /** One report for each history that failed, and for each error that Bindery logged. */
  failures: string[];
  /** How often each kind, step and outcome came up. */
  counts: Map<string, number>;
}

export async function runDifferential(options: Options, print: (text: string) => void): Promise<Outcome> {
  const rig = await Rig.start(Math.min(options.lanes, options.histories.length));
  try {
    return await playAll(rig, options, print);
  } finally {
    await rig.close();
  }
}

export async function playAll(
  rig: Rig,
  options: Omit<Options, 'lanes'>,
  print: (text: string) => void = () => {},
): Promise<Outcome> {
  const { seed, histories, patienceMs } = options;
  const waiting = [...histories];
  const failures: string[] = [];
  const counts = new Map<string, number>();
  const fail = (report: string) => {
    failures.push(report);
    print(`${report}\n`);
  };
  let played = 0;

  const work = async (lane: Lane) => {
    for (let number = waiting.shift(); number !== undefined; number = waiting.shift()) {
      const history = historyOf(seed, number, lane.nodePort);
      const player = new Player(rig, lane, history, patienceMs);
      const problem = await player.play().catch(explain);
      if (problem !== undefined) {
        const replay = `  Replay: npm run differential -- --seed ${seed} --only ${number}`;
        fail([...describeHistory(history, player.notes), problem, replay].join('\n'));
      }
      for (const name of [history.kind.kind, ...player.seen]) counts.set(name, (counts.get(name) ?? 0) + 1);
      if (++played % 250 === 0) print(`${played} histories, ${failures.length} failures`);
      const leftover = await player.tidy(problem !== undefined).catch(explain);
      // What is stuck here would fail each later history of the lane.
      if (leftover !== undefined) return fail(`History ${number} could not be cleared away:\n${leftover}`);
    }
  };
  await Promise.all(rig.lanes.map(work));
  if (waiting.length > 0) fail(`${waiting.length} histories were not played, because no lane was left.`);
  for (const line of rig.errors.splice(0)) fail(`Bindery logged an error: ${line}`);
  return { failures, counts };
}

function explain(error: Error): string {
  if (!(error instanceof Mismatch)) return `  ! The test broke: ${error.stack}`;
  // The last line is the policy's state.
  const lines = error.message.split('\n');
  const surplus = lines.length - MOST_LINES;
  if (surplus > 1) lines.splice(MOST_LINES - 1, surplus, `(and ${surplus} more)`);
  return lines.map((line) => `  ! ${line}`).join('\n');
}
