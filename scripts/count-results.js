// Prints "N passed, N failed" from vitest's JSON report, and exits non-zero unless some passed and none failed.
// Usage: count-results.js REPORT VITEST_EXIT_CODE
import { existsSync, readFileSync } from 'node:fs';

const [report, exitCode] = process.argv.slice(2);
const files = existsSync(report) ? JSON.parse(readFileSync(report, 'utf8')).testResults : [];

let passed = 0;
let failed = 0;
for (const file of files) {
  const passedHere = file.assertionResults.filter((test) => test.status === 'passed').length;
  // A test that did not run has not passed: vitest marks as skipped those whose server could not start.
  const failedHere = file.assertionResults.length - passedHere;
  passed += passedHere;
  // A file that cannot load, or whose hook throws, fails without any failed test.
  failed += Math.max(failedHere, file.status === 'failed' ? 1 : 0);
}
// So does a run with a broken build, a broken set-up or an unhandled error.
if (failed === 0 && exitCode !== '0') failed = 1;

console.log(`${passed} passed, ${failed} failed`);
process.exitCode = passed > 0 && failed === 0 ? 0 : 1;
