import './health/workloads.js';
import './health/content.js';
import './health/pull.js';
