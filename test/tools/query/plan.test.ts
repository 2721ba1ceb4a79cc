// One file for vitest, so that these topics share their API server.
import './plan/foretelling.js';
import './plan/input.js';
