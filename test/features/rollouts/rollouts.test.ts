// One file for vitest, so that these topics share their API servers.
import './rollouts/stages.js';
import './rollouts/rollback.js';
import './rollouts/left-in-place.js';
import './rollouts/faults.js';
import './rollouts/late-watches.js';
import './rollouts/content.js';
import './rollouts/cutting.js';
import './rollouts/commands.js';
import './rollouts/console.js';
