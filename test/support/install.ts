// The step of `npm test` that installs programs. It comes before the build, so that a missing one is named at once.
import { installPrograms, THIS_MACHINE } from './programs.js';

await installPrograms(THIS_MACHINE).catch((error: Error) => {
  console.error(error.message);
  process.exitCode = 1;
});
