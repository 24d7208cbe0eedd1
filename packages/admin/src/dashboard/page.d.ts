/** Built from `page/` by `scripts/page-plugin.js`. */
declare module 'spillway:page' {
  const assets: Readonly<Record<string, readonly [type: string, text: string]>>
  export default assets
}
