// One file for vitest, so that these topics share their two API servers.
import './guards/max-removals.js';
import './guards/suspend-and-orphan.js';
