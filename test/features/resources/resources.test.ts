// One file for vitest, so that these topics share their two API servers.
import './resources/applying.js';
import './resources/pruning.js';
import './resources/sharing.js';
import './resources/conditions.js';
import './resources/collecting.js';
