// Gives the admin package its page as a module, so that it needs no files at run time and survives any bundler.
import { readFileSync } from 'node:fs'
import { createRequire } from 'node:module'
import { join } from 'node:path'
import { Rolldown } from 'tsdown'

const ID = '\0spillway:page'
const folder = join(import.meta.dirname, '../packages/admin/page')
const own = (name) => readFileSync(join(folder, name), 'utf8')
const ofUplot = (name) => readFileSync(createRequire(import.meta.url).resolve(`uplot/${name}`), 'utf8')

async function assets() {
  const { output } = await Rolldown.build({
    input: join(folder, 'main.ts'),
    write: false,
    output: { minify: true },
  })
  return {
    page: ['text/html', own('index.html')],
    icon: ['image/svg+xml', own('icon.svg')],
    style: ['text/css', ofUplot('dist/uPlot.min.css') + own('style.css')],
    script: ['text/javascript', `/*! Includes uPlot. ${ofUplot('LICENSE')} */\n${output[0].code}`],
  }
}

export const pagePlugin = {
  name: 'spillway-page',
  resolveId: (id) => (id === 'spillway:page' ? ID : undefined),
  load: async (id) => (id === ID ? `export default ${JSON.stringify(await assets())}` : undefined),
}
