import { randomInt } from 'node:crypto';
import { Command, InvalidArgumentError, Option } from 'commander';
import { MOST_LANES } from './rig.js';
import { runDifferential } from './run.js';

const whole = (least: number, most: number) => (text: string) => {
  if (/^\d+$/.test(text) && Number(text) >= least && Number(text) <= most) return Number(text);
  throw new InvalidArgumentError(`Use a whole number from ${least} to ${most}.`);
};

const { seed, count, only, lanes, patience } = new Command('npm run differential --')
  .addOption(
    new Option('--seed <number>', 'decides every history').argParser(whole(0, 1e9)).default(randomInt(1e6), 'random'),
  )
  .option('--count <number>', 'how many histories to play', whole(1, 1e6), 300)
  .addOption(
    new Option('--only <numbers>', 'play only these histories, such as 17 or 17,230')
      .argParser((text) => [...new Set(text.split(',').map(whole(1, 1e6)))])
      .conflicts('count'),
  )
  .option('--lanes <number>', 'how many histories are played at once', whole(1, MOST_LANES), 24)
  .option('--patience <seconds>', 'how long a member may stay wrong with nothing happening', whole(1, 600), 30)
  .parse()
  .opts<{ seed: number; count: number; only?: number[]; lanes: number; patience: number }>();

// The servers inherit this, and then spend less of their time collecting garbage.
process.env.GOGC ??= '400';

const histories = only ?? Array.from({ length: count }, (_, index) => index + 1);
console.log(`Seed ${seed}`);
const { failures, counts } = await runDifferential(
  { seed, histories, lanes, patienceMs: patience * 1000 },
  console.log,
);

console.log(
  [...counts]
    .sort()
    .map(([name, times]) => `${name} ${times}`)
    .join(', '),
);
const seconds = Math.round(process.uptime());
console.log(`Seed ${seed}: ${histories.length} histories in ${seconds} s, ${failures.length} failures`);
process.exit(failures.length === 0 ? 0 : 1);
