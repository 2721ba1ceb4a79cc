#!/usr/bin/env node
// kubectl runs this as kubectl_complete-bindery, to complete `kubectl bindery …`.
process.argv.splice(2, 0, '__complete');
await import('./main.js');
