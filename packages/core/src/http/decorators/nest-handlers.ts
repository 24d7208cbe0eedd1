import { invalidOption } from '../../options/errors.js'
import { getMetadata } from './metadata.js'

export const NEST_ADVICE = 'On Nest, import RateLimit from spillway/nest.'

/** Nest files a parameter under `kind:position`. These are `@Req()` first and `@Res()` second. */
const REQUEST_AND_RESPONSE = ['0:0', '1:1']

/** Nest passes a handler only what it asks for, so most never see the request, and cannot be limited from within. */
export function rejectUnsupportedNestHandler(owner: object, name: string | symbol, method: object): void {
  const parameters = getMetadata('__routeArguments__', owner, name) as object | undefined
  const isRoute =
    getMetadata('path', method) !== undefined && typeof getMetadata('method', method) === 'number'
  if (parameters === undefined && !isRoute) return
  const answersByItself =
    REQUEST_AND_RESPONSE.every((key) => key in (parameters ?? {})) &&
    getMetadata('__responsePassthrough__', owner, name) !== true
  if (answersByItself) return
  throw invalidOption(
    'RateLimit',
    name,
    `The handler must take (@Req() req, @Res() res) and answer through res. ${NEST_ADVICE}`,
  )
}
