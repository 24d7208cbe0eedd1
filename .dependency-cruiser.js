// The import cycles that `npm run lint` forbids. The other rules on imports are in eslint.config.js.
export default {
  forbidden: [{ name: 'no-import-cycle', severity: 'error', from: {}, to: { circular: true } }],
  options: {
    includeOnly: '^(packages|examples)/[^/]+/src/',
    // Counts the imports of types too.
    tsPreCompilationDeps: true,
  },
}
