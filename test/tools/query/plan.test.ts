// One file for vitest, so that these topics share their API server.
import './plan/foretelling.js';
import './plan/input.js';
import './plan/fields.js';
import './plan/pruning.js';
import './plan/takeovers.js';
import './plan/obstacles.js';
import './plan/envelopes.js';
import './plan/dependencies.js';
import './plan/merge-keys.js';
import './plan/overrides.js';
